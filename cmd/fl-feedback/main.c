#include <unistd.h>

#include "cli/cli.h"
#include "cli/records.h"
#include "cli/selection.h"
#include "cli/state.h"
#include "select/feedback.h"

enum {
	KEY_ROUND = FL_FIRST_KEY,
	KEY_CLOSE
};

struct options {
	struct fl_state_options state;
	struct fl_input input;
	struct fl_listing listing;
	uint32_t round;
	bool closes;
	struct fl_close_options close;
};

static const struct argp_option option_list[] = {
	{ "round", KEY_ROUND, "R", 0,
	  "The round of reports that name none (default: the last that chose the client)" },
	{ "close", KEY_CLOSE, NULL, 0, "Then close the round, and print its ok reports" },
	{ 0 },
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct options *options = state->input;
	const struct fl_close_options *close = &options->close;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = state->child_inputs[1] = &options->state;
		state->child_inputs[2] = &options->state.no_sync;
		state->child_inputs[3] = &options->close;
		state->child_inputs[4] = &options->input;
		state->child_inputs[5] = &options->listing;
		break;
	case KEY_ROUND:
		options->round = fl_cli_round(arg);
		break;
	case KEY_CLOSE:
		options->closes = true;
		break;
	case ARGP_KEY_ARGS:
		options->input.operands = state->argv + state->next;
		options->input.operand_count = (size_t)(state->argc - state->next);
		break;
	case ARGP_KEY_END:
		if (!options->closes && (close->has_quorum || close->has_deadline ||
					 close->fastest || options->listing.is_chosen))
			fl_cli_usage(
				"--quorum, --deadline, --fastest, --format and --fields go with --close");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp argp = {
	option_list,
	parse_option,
	"[FILE|KEY=VALUE]...",
	"Record clients' reports on a round, and close it.\v"
	"A report has id, and any of reward, loss, samples, duration, metric, model, xxh3, status and "
	"round. With no operand, standard input is read.",
	(const struct argp_child[]){ { &fl_state_argp },
				     { &fl_time_argp },
				     { &fl_no_sync_argp },
				     { &fl_close_argp },
				     { &fl_input_argp },
				     { &fl_listing_argp },
				     { 0 } },
};

/* The reports are kept even if the round cannot close yet. */
static enum fl_code record(struct fl_state *state, const struct options *options,
			   struct fl_reports *reports, struct fl_round *round, struct fl_error *err)
{
	uint32_t number;

	FL_TRY(fl_state_begin(state, FL_STATE_WRITE, err));

	const double time = fl_cli_now(&options->state);
	enum fl_code code = fl_feedback(state, reports, time, err);

	if (code == FL_OK && options->closes)
		code = fl_reports_round(reports, state, &number, err);
	if (code == FL_OK && options->closes)
		code = fl_round_close(state, number, &options->close, time, round, err);
	FL_TRY(fl_state_end(state, code == FL_ELATER ? FL_OK : code, err));
	return code;
}

/* A typo in --fields shows only after the close, as reports may have any keys. Repeating the
 * command prints the results again. */
static enum fl_code print_results(const struct fl_round *round, const struct fl_listing *listing,
				  struct fl_error *err)
{
	static const char keys[] =
		"round id status samples reward loss metric duration weight model xxh3 of";
	struct fl_buffer lines = { 0 };
	enum fl_code code = FL_OK;

	fl_round_put_results(&lines, round);
	if (lines.size && fl_listing_check_lines(listing, keys, lines.data, err) != FL_OK)
		code = fl_fail_at(err, "round %u is closed, but not printed", round->number);
	else
		fl_cli_print_lines(&lines, listing);
	fl_buffer_free(&lines);
	return code;
}

int main(int argc, char **argv)
{
	struct options options = { .input = { .keys = fl_report_keys,
					      .refuses_unknown_ids = true } };
	struct fl_round round = { 0 };
	struct fl_error error;
	enum fl_code code = FL_OK;

	fl_cli_parse(&argp, argv, &options);

	struct fl_reports reports = { .round = options.round, .observer = &fl_cli_observer };
	struct fl_state *state = fl_cli_state(&options.state);

	/* A bare --close typed at a terminal does not wait for reports on stdin. */
	if (!options.closes || options.input.operand_count || !isatty(STDIN_FILENO))
		code = fl_reports_read(&reports, &options.input, &error);
	if (code == FL_OK)
		code = record(state, &options, &reports, &round, &error);
	if (code == FL_OK && options.closes)
		code = print_results(&round, &options.listing, &error);
	fl_round_free(&round);
	fl_reports_free(&reports);
	fl_state_free(state);
	return fl_cli_status(code, &error);
}
