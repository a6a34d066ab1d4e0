#include "options.h"

#include <stdlib.h>
#include <strings.h>

#include "base/file.h"
#include "base/memory.h"
#include "cli/cli.h"
#include "cli/records.h"
#include "rounds/rounds_report.h"
#include "status/plot_data.h"
#include "status/run_records.h"

/* The key of an option that chooses a mode is FL_FIRST_KEY plus that mode. */
enum {
	KEY_RUN = FL_FIRST_KEY + MODE_PROMETHEUS + 1,
	KEY_SUM,
	KEY_SEEDS,
	KEY_FOLLOW,
	KEY_FORMAT,
	KEY_FIELDS
};

static const struct argp_option option_list[] = {
	{ .doc = "In place of the summary:", .group = 1 },
	{ "rounds", FL_FIRST_KEY + MODE_ROUNDS, NULL, 0, "Print a record for each round" },
	{ "reports", FL_FIRST_KEY + MODE_REPORTS, NULL, 0, "Print a record for each report" },
	{ "runs", FL_FIRST_KEY + MODE_RUNS, NULL, 0, "Print a record for each run" },
	{ "plot", FL_FIRST_KEY + MODE_PLOT, "FILE.svg", 0,
	  "Draw the rounds, or compare those of several states" },
	{ "tensorboard", FL_FIRST_KEY + MODE_TENSORBOARD, "DIR", 0,
	  "Write the rounds as TensorBoard's event files" },
	{ "check", FL_FIRST_KEY + MODE_CHECK, NULL, 0,
	  "Verify the whole log against its checksums" },
	{ .doc = "What to show, and how:" },
	{ "run", KEY_RUN, "NAME", 0, "Only this run, with its own round numbers and clock" },
	{ "sum", KEY_SUM, "KEY,...", 0, "Add up these reported keys instead of averaging them" },
	{ "seeds", KEY_SEEDS, NULL, 0,
	  "Plot one mean line for states whose names differ only in their last number" },
	{ "follow", KEY_FOLLOW, NULL, 0, "Go on with each new round, until the --run ends" },
	{ "format", KEY_FORMAT, "FORMAT", 0,
	  "Print records (default), tsv, csv, jsonl or prometheus" },
	{ "fields", KEY_FIELDS, "KEY,...", 0, "Print, plot or export only these keys" },
	{ 0 },
};

static bool is_listing(const struct status_options *options)
{
	return options->mode >= MODE_ROUNDS && options->mode <= MODE_RUNS;
}

static void check_plot(const struct status_options *options)
{
	const char *extension = strrchr(fl_path_name(options->output), '.');

	if (extension && strcasecmp(extension, ".svg") != 0)
		fl_cli_usage("--plot: %s: the picture is SVG, so name it .svg", options->output);
	if (options->path_count > (options->joins_seeds ? FL_PLOT_STATES_MAX : FL_PLOTS_MAX))
		fl_cli_usage("--plot: one picture holds at most %d states, or %d with --seeds",
			     FL_PLOTS_MAX, FL_PLOT_STATES_MAX);
	if (options->query.fields.count > FL_PLOT_KEYS_MAX)
		fl_cli_usage("--plot: one picture holds at most %d keys", FL_PLOT_KEYS_MAX);
}

static void check_follow(const struct status_options *options)
{
	const enum fl_output_format format = options->listing.format;

	if (options->mode != MODE_ROUNDS && options->mode != MODE_REPORTS &&
	    options->mode != MODE_TENSORBOARD)
		fl_cli_usage("--follow goes with --rounds, --reports or --tensorboard");
	if ((format == FL_FORMAT_TSV || format == FL_FORMAT_CSV) && !options->listing.fields)
		fl_cli_usage("--follow: a table needs --fields, since its header comes first");
}

static void check_server(const struct status_options *options)
{
	if ((options->mode && options->mode != MODE_PROMETHEUS) || options->state.is_named ||
	    options->path_count || options->query.run || options->query.sums.count ||
	    options->follows || options->joins_seeds)
		fl_cli_usage("--server asks a server, and cannot go with a state or its options");
	if (options->wants_prometheus && options->listing.fields)
		fl_cli_usage("--fields chooses a round's gauges, and a server has no rounds");
}

static void check_states(const struct status_options *options)
{
	const enum status_mode mode = options->mode;
	const bool is_bare = mode == MODE_SUMMARY || mode == MODE_CHECK;

	if (options->listing.is_chosen && !is_listing(options))
		fl_cli_usage("--format goes with --rounds, --reports, --runs or --server");
	if (options->listing.fields && is_bare)
		fl_cli_usage("--fields needs records or a plot, such as those of --rounds");
	if (options->query.sums.count && (is_bare || mode == MODE_REPORTS || mode == MODE_RUNS))
		fl_cli_usage("--sum goes with --rounds, --plot, --tensorboard or prometheus");
	if (options->query.run && mode == MODE_CHECK)
		fl_cli_usage("--check verifies the whole state, and cannot go with --run");
	if (options->joins_seeds && mode != MODE_PLOT)
		fl_cli_usage("--seeds goes with --plot");
	if (options->state.is_named && options->path_count)
		fl_cli_usage("name the states with -s or as operands, not both");
	if (mode == MODE_TENSORBOARD && !*options->output)
		fl_cli_usage("--tensorboard: the folder's name is empty");
	if (mode == MODE_PLOT)
		check_plot(options);
	if (options->follows)
		check_follow(options);
}

static void choose_mode(struct status_options *options, enum status_mode mode)
{
	if (options->mode && options->mode != mode)
		fl_cli_usage("--rounds, --reports, --runs, --plot, --tensorboard, --check and "
			     "--format prometheus: give only one");
	options->mode = mode;
}

static void finish(struct status_options *options)
{
	if (options->wants_prometheus)
		choose_mode(options, MODE_PROMETHEUS);
	if (options->follows && !options->mode)
		options->mode = MODE_ROUNDS;
	if (options->endpoint.server)
		check_server(options);
	else
		check_states(options);
	options->query.shows_state = options->path_count;
	if (!options->path_count) {
		options->paths = &options->state.path;
		options->path_count = 1;
	}
}

static void add_keys(struct fl_named_keys *keys, const char *flag, const char *text)
{
	struct fl_buffer names = { 0 };

	fl_cli_keys(flag, text, NULL, &names);
	for (size_t at = 0; at < names.size; at += strlen(names.data + at) + 1)
		fl_named_keys_add(keys, names.data + at);
	fl_buffer_free(&names);
}

static void choose_format(struct status_options *options, const char *name)
{
	static const char *const names[] = { "records", "tsv", "csv", "jsonl", "prometheus", NULL };
	const int format = fl_cli_choice("--format", name, names);

	options->wants_prometheus = format > FL_FORMAT_JSONL;
	options->listing.is_chosen = !options->wants_prometheus;
	options->listing.format = options->wants_prometheus ? FL_FORMAT_RECORDS : format;
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct status_options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = state->child_inputs[1] = &options->state;
		state->child_inputs[2] = &options->endpoint;
		break;
	case KEY_RUN:
		options->query.run = arg;
		break;
	case KEY_SUM:
		add_keys(&options->query.sums, "--sum", arg);
		break;
	case KEY_SEEDS:
		options->joins_seeds = true;
		break;
	case KEY_FOLLOW:
		options->follows = true;
		break;
	case KEY_FORMAT:
		choose_format(options, arg);
		break;
	case KEY_FIELDS:
		fl_named_keys_free(&options->query.fields);
		add_keys(&options->query.fields, "--fields", arg);
		options->listing.fields = arg;
		break;
	case ARGP_KEY_ARGS:
		options->paths = (const char *const *)state->argv + state->next;
		options->path_count = (size_t)(state->argc - state->next);
		break;
	case ARGP_KEY_END:
		finish(options);
		break;
	default:
		if (key <= FL_FIRST_KEY || key > FL_FIRST_KEY + MODE_CHECK)
			return ARGP_ERR_UNKNOWN;
		choose_mode(options, key - FL_FIRST_KEY);
		options->output = arg;
	}
	return 0;
}

const struct argp status_argp = {
	option_list,
	parse_option,
	"[STATE]...\n--server=ADDR",
	"Say where the clients, rounds and runs stand, or who waits for whom at a server.",
	(const struct argp_child[]){
		{ &fl_state_argp }, { &fl_time_argp }, { &fl_endpoint_argp }, { 0 } },
};

const char *status_known_keys(const struct status_options *options)
{
	if (options->endpoint.server)
		return "kind group seq call size state present waiting_for age done length run "
		       "letters models id online connected silent round action error changed "
		       "expires admin";
	return options->mode == MODE_RUNS    ? fl_run_keys :
	       options->mode == MODE_REPORTS ? fl_report_record_keys :
					       fl_round_keys;
}

enum fl_code status_check_keys(const struct status_options *options, struct fl_error *err)
{
	char *known = fl_strdup(status_known_keys(options));

	for (char *rest = known, *key; (key = strsep(&rest, " "));)
		fl_named_keys_mark(&options->query.fields, key);
	free(known);
	FL_TRY(fl_named_keys_check(&options->query.sums, "--sum", err));
	return fl_named_keys_check(&options->query.fields, "--fields", err);
}
