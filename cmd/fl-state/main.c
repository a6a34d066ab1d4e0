/* fl-state: back up, undo, compact and erase from a state. */
#include "cli/cli.h"
#include "cli/records.h"
#include "cli/state.h"
#include "select/register.h"
#include "state/rounds.h"
#include "upkeep/upkeep.h"

#define DEFAULT_KEEP 100

enum {
	KEY_KEEP = FL_FIRST_KEY
};

enum verb {
	BACKUP,
	UPTO,
	COMPACT,
	ERASE
};

static const char *const verb_names[] = { "backup", "upto", "compact", "erase", NULL };
static const char *const operand_names[] = { "one DIR", "one ROUND", "no operand", "an ID" };

struct options {
	enum verb verb;
	struct fl_input operands;
	const char *output, *keep;
	struct fl_state_options state;
};

static void check_flag(const struct options *options, bool is_given, enum verb owner,
		       const char *flag)
{
	if (is_given && options->verb != owner)
		fl_cli_usage("%s: not an option of %s", flag, verb_names[options->verb]);
}

static void take_operands(struct options *options, char **words, size_t count)
{
	options->verb = (enum verb)fl_cli_choice("the verb", words[0], verb_names);
	options->operands.operands = words + 1;
	options->operands.operand_count = count - 1;
	if (options->verb == ERASE ? count < 2 : count != (options->verb == COMPACT ? 1 : 2))
		fl_cli_usage("%s takes %s", words[0], operand_names[options->verb]);
	if (options->verb == UPTO && !options->output)
		fl_cli_usage("upto needs -o FILE");
	if (options->verb == BACKUP && !*words[1])
		fl_cli_usage("backup: a folder's name is needed");
	check_flag(options, options->output, UPTO, "--output");
	check_flag(options, options->keep, COMPACT, "--keep-rounds");
	check_flag(options, options->state.has_time, COMPACT, "--time");
	check_flag(options, options->operands.format, ERASE, "--input-format");
	check_flag(options, options->operands.encoding, ERASE, "--encoding");
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = state->child_inputs[1] = &options->state;
		state->child_inputs[2] = &options->state.no_sync;
		state->child_inputs[3] = &options->operands;
		return 0;
	case 'o':
		options->output = arg;
		return 0;
	case KEY_KEEP:
		options->keep = arg;
		return 0;
	case ARGP_KEY_ARGS:
		take_operands(options, state->argv + state->next,
			      (size_t)(state->argc - state->next));
		return 0;
	case ARGP_KEY_NO_ARGS:
		fl_cli_usage("say what to do: backup, upto, compact or erase");
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp argp = {
	(const struct argp_option[]){
		{ "output", 'o', "FILE", 0, "upto: the new state" },
		{ "keep-rounds", KEY_KEEP, "N", 0,
		  "compact: keep the last N rounds whole (default: 100)" },
		{ 0 },
	},
	parse_option,
	"backup DIR\nupto ROUND -o FILE\ncompact\nerase ID...",
	"Back up a state with what its runs need, go back to a round, compact it, or erase clients.",
	(const struct argp_child[]){ { &fl_state_argp },
				     { &fl_time_argp },
				     { &fl_no_sync_argp },
				     { &fl_input_argp },
				     { 0 } },
};

static enum fl_code erase(const struct options *options, struct fl_state *state,
			  struct fl_buffer *lines, struct fl_error *err)
{
	struct fl_buffer ids = { 0 };
	enum fl_code code = fl_gather_ids(&ids, &options->operands, err);

	if (code == FL_OK && ids.size)
		code = fl_state_erase(state, &ids, lines, &fl_cli_observer, err);
	fl_buffer_free(&ids);
	return code;
}

static enum fl_code run(const struct options *options, struct fl_state *state,
			struct fl_buffer *lines, struct fl_error *err)
{
	const char *operand = options->operands.operands[0];
	const uint64_t keep =
		options->keep ? fl_cli_count("--keep-rounds", options->keep, 0, FL_ROUND_MAX) :
				DEFAULT_KEEP;

	switch (options->verb) {
	case BACKUP:
		return fl_state_backup(state, operand, lines, &fl_cli_observer, err);
	case UPTO:
		return fl_state_upto(state,
				     (uint32_t)fl_cli_count("upto", operand, 1, FL_ROUND_MAX),
				     options->output, &fl_cli_observer, err);
	case COMPACT:
		return fl_state_compact(state, (uint32_t)keep, fl_cli_now(&options->state), err);
	default:
		return erase(options, state, lines, err);
	}
}

int main(int argc, char **argv)
{
	struct options options = { .operands.keys = fl_client_keys };
	struct fl_buffer lines = { 0 };
	struct fl_error error;

	fl_cli_parse(&argp, argv, &options);

	struct fl_state *state = fl_cli_state(&options.state);
	const enum fl_code code = run(&options, state, &lines, &error);

	if (code == FL_OK)
		fl_cli_print_lines(&lines, &(struct fl_listing){ 0 });
	fl_buffer_free(&lines);
	fl_state_free(state);
	return fl_cli_status(code, &error);
}
