#include <stdlib.h>
#include <strings.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "cli/cli.h"
#include "cli/endpoint.h"
#include "cli/records.h"
#include "cli/state.h"
#include "collective/native.h"
#include "status/rounds_report.h"
#include "status/runs_report.h"
#include "status/summary.h"

enum {
	KEY_ROUNDS = FL_FIRST_KEY,
	KEY_PLOT,
	KEY_CHECK
};

struct options {
	int mode; /* The key of the option that chose it, or 0 for the summary. */
	const char *plot;
	struct fl_state_options state;
	char *const *operands;
	size_t operand_count;
	struct fl_listing listing;
	struct fl_endpoint endpoint;
};

static const struct argp_option option_list[] = {
	{ "rounds", KEY_ROUNDS, NULL, 0, "Print a record for each round" },
	{ "plot", KEY_PLOT, "FILE.svg", 0, "Draw the rounds, or compare those of several states" },
	{ "check", KEY_CHECK, NULL, 0, "Verify the whole log against its checksums" },
	{ 0 },
};

static void check_options(const struct options *options)
{
	const char *extension = options->plot ? strrchr(fl_path_name(options->plot), '.') : NULL;

	if (options->endpoint.server &&
	    (options->mode || options->state.is_named || options->operand_count))
		fl_cli_usage("--server asks a server, and cannot go with a state or its options");
	if (options->listing.is_chosen && options->mode != KEY_ROUNDS && !options->endpoint.server)
		fl_cli_usage("--format and --fields go with --rounds or --server");
	if (options->state.is_named && options->operand_count)
		fl_cli_usage("name the states with -s or as operands, not both");
	if (extension && strcasecmp(extension, ".svg") != 0)
		fl_cli_usage("--plot: %s: the picture is SVG, so name it .svg", options->plot);
	if (options->plot && options->operand_count > FL_PLOTS_MAX)
		fl_cli_usage("--plot: one picture holds at most %d states", FL_PLOTS_MAX);
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = state->child_inputs[1] = &options->state;
		state->child_inputs[2] = &options->listing;
		state->child_inputs[3] = &options->endpoint;
		break;
	case KEY_ROUNDS:
	case KEY_PLOT:
	case KEY_CHECK:
		if (options->mode && options->mode != key)
			fl_cli_usage("--rounds, --plot and --check: give only one");
		options->mode = key;
		options->plot = arg;
		break;
	case ARGP_KEY_ARGS:
		options->operands = state->argv + state->next;
		options->operand_count = (size_t)(state->argc - state->next);
		break;
	case ARGP_KEY_END:
		check_options(options);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp argp = {
	option_list,
	parse_option,
	"[STATE]...\n--server=ADDR",
	"Say where the clients, rounds and runs stand, or who waits for whom at a server.",
	(const struct argp_child[]){ { &fl_state_argp },
				     { &fl_time_argp },
				     { &fl_listing_argp },
				     { &fl_endpoint_argp },
				     { 0 } },
};

/* The output gathered from all states. Nothing is printed until all are read. */
struct report {
	const struct options *options;
	struct fl_buffer text;
	struct fl_plot plots[FL_PLOTS_MAX];
	size_t plot_count;
};

static enum fl_code add_rounds(struct report *report, struct fl_state *state, struct fl_error *err)
{
	uint32_t *places = fl_rounds_in_order(&state->tables);
	enum fl_code code = FL_OK;
	double clock = 0;

	for (uint32_t i = 0; i < fl_round_count(&state->tables) && code == FL_OK; i++) {
		if (report->options->operand_count)
			fl_put(&report->text, "state", state->log.path);
		code = fl_round_put_line(&report->text, state, places[i], &clock, err);
	}
	free(places);
	return code;
}

static enum fl_code add_summary(struct report *report, struct fl_state *state, struct fl_error *err)
{
	struct fl_buffer *text = &report->text;

	if (report->options->operand_count > 1) {
		fl_buffer_add_text(text, text->size ? "\nstate     " : "state     ");
		fl_put_quoted(text, state->log.path);
		fl_put_end(text);
	}
	FL_TRY(fl_summary_put(text, state, fl_cli_now(&report->options->state), err));
	return fl_runs_put(text, state, err);
}

static enum fl_code add_state(struct report *report, struct fl_state *state, struct fl_error *err)
{
	const struct options *options = report->options;

	FL_TRY(fl_state_read_whole(state, err));
	switch (options->mode) {
	case KEY_CHECK:
		return FL_OK;
	case KEY_ROUNDS:
		return add_rounds(report, state, err);
	case KEY_PLOT:
		if (fl_path_refers_to(options->plot, state->log.fd))
			return fl_fail(err, FL_EUSAGE, "%s: that is the state itself",
				       options->plot);
		report->plots[report->plot_count++] = fl_rounds_plot(state);
		return FL_OK;
	default:
		return add_summary(report, state, err);
	}
}

static enum fl_code read_states(struct report *report, struct fl_error *err)
{
	const struct options *options = report->options;
	enum fl_code code = FL_OK;

	for (size_t i = 0; i < FL_MAX(options->operand_count, 1) && code == FL_OK; i++) {
		struct fl_state *state = fl_state_new(
			options->operand_count ? options->operands[i] : options->state.path,
			options->mode == KEY_CHECK ? FL_STATE_NO_INDEX : 0);

		code = add_state(report, state, err);
		fl_state_free(state);
	}
	return code;
}

static enum fl_code print(struct report *report, struct fl_error *err)
{
	static const char server_keys[] =
		"kind group seq call size state present waiting_for age done length run letters "
		"models id online connected silent round action error changed";
	const struct options *options = report->options;
	struct fl_buffer *text = &report->text;

	if (options->plot) {
		fl_plot_draw(report->plots, report->plot_count, text);
		return fl_write_file(options->plot, text->data, text->size, 0, err);
	}
	/* The summary never has --format or --fields, so its text is printed unchanged. */
	FL_TRY(fl_listing_check_lines(&options->listing,
				      options->endpoint.server ? server_keys : fl_round_keys,
				      fl_buffer_text(text), err));
	fl_cli_print_lines(text, &options->listing);
	return FL_OK;
}

int main(int argc, char **argv)
{
	struct options options = { 0 };
	struct report report = { &options };
	struct fl_error error;

	fl_cli_parse(&argp, argc, argv, &options);

	enum fl_code code = options.endpoint.server ?
				    fl_server_status(&options.endpoint, &report.text, &error) :
				    read_states(&report, &error);

	if (code == FL_OK)
		code = print(&report, &error);
	for (size_t i = 0; i < report.plot_count; i++)
		fl_rounds_plot_free(&report.plots[i]);
	fl_buffer_free(&report.text);
	return fl_cli_status(code, &error);
}
