#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/output.h"
#include "cli/cli.h"
#include "cli/endpoint.h"
#include "cli/records.h"
#include "cli/state.h"
#include "collective/native.h"
#include "flow/summary.h"
#include "select/rounds_report.h"
#include "select/summary.h"

enum {
	KEY_ROUNDS = FL_FIRST_KEY,
	KEY_PLOT,
	KEY_CHECK
};

struct options {
	int mode; /* The key of the option that chose it, or 0 for the summary. */
	const char *plot;
	struct fl_state_options state;
	struct fl_listing listing;
	struct fl_endpoint endpoint;
};

static const struct argp_option option_list[] = {
	{ "rounds", KEY_ROUNDS, NULL, 0, "Print a record for each round" },
	{ "plot", KEY_PLOT, "FILE.svg", 0, "Draw the rounds and the use of clients" },
	{ "check", KEY_CHECK, NULL, 0, "Verify the whole log against its checksums" },
	{ 0 },
};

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
	case ARGP_KEY_END:
		if (options->endpoint.server && (options->mode || options->state.is_named))
			fl_cli_usage(
				"--server asks a server, and cannot go with a state's options");
		if (options->listing.is_chosen && options->mode != KEY_ROUNDS &&
		    !options->endpoint.server)
			fl_cli_usage("--format and --fields go with --rounds or --server");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp argp = {
	option_list,
	parse_option,
	NULL,
	"Say where the clients, rounds and runs stand, or who waits for whom at a server.",
	(const struct argp_child[]){ { &fl_state_argp },
				     { &fl_time_argp },
				     { &fl_listing_argp },
				     { &fl_endpoint_argp },
				     { 0 } },
};

static enum fl_code print_rounds(struct fl_state *state, const struct fl_listing *listing,
				 struct fl_buffer *lines, struct fl_error *err)
{
	uint32_t *places = fl_rounds_in_order(&state->tables);
	enum fl_code code = FL_OK;
	double clock = 0;

	for (uint32_t i = 0; i < fl_round_count(&state->tables) && code == FL_OK; i++)
		code = fl_round_put_line(lines, state, places[i], &clock, err);
	if (code == FL_OK)
		fl_cli_print_lines(lines, listing);
	free(places);
	return code;
}

static enum fl_code report(struct fl_state *state, const struct options *options,
			   struct fl_buffer *text, struct fl_error *err)
{
	if (options->endpoint.server) {
		FL_TRY(fl_server_status(&options->endpoint, text, err));
		fl_cli_print_lines(text, &options->listing);
		return FL_OK;
	}
	FL_TRY(fl_state_read_whole(state, err));
	switch (options->mode) {
	case KEY_CHECK:
		return FL_OK;
	case KEY_ROUNDS:
		return print_rounds(state, &options->listing, text, err);
	case KEY_PLOT:
		if (fl_path_names(options->plot, state->log.fd))
			return fl_fail(err, FL_EUSAGE, "%s: that is the state itself",
				       options->plot);
		fl_rounds_plot(text, state);
		return fl_write_file(options->plot, text->data, text->size, 0, err);
	default:
		FL_TRY(fl_summary_put(text, state, fl_cli_now(&options->state), err));
		FL_TRY(fl_runs_put(text, state, err));
		fputs(text->data, stdout);
		return FL_OK;
	}
}

int main(int argc, char **argv)
{
	struct options options = { 0 };
	struct fl_buffer text = { 0 };
	struct fl_error error;

	fl_cli_parse(&argp, argc, argv, &options);

	struct fl_state *state =
		fl_state_new(options.state.path, options.mode == KEY_CHECK ? FL_STATE_NO_INDEX : 0);
	const enum fl_code code = report(state, &options, &text, &error);

	fl_buffer_free(&text);
	fl_state_free(state);
	return fl_cli_status(code, &error);
}
