#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/records.h"
#include "cli/selection.h"
#include "cli/state.h"
#include "record/bare_ids.h"
#include "select/cohort.h"
#include "select/feedback.h"
#include "select/register.h"
#include "state/watch.h"
#include "testing_options.h"

enum {
	KEY_ROUND = FL_FIRST_KEY,
	KEY_KEY,
	KEY_FROM,
	KEY_WAIT,
	KEY_LEASE,
	KEY_HOSTS,
	KEY_DRY_RUN,
	KEY_EXPLAIN
};

struct options {
	struct fl_state_options state;
	struct fl_cohort_options cohort;
	struct fl_listing listing;
	struct fl_input input; /* For --from. */
	char *from;
	struct fl_buffer given;
	double wait;
	uint32_t hosts;
	bool is_long, explains, only_sets;
};

static const struct argp_option option_list[] = {
	{ "round", KEY_ROUND, "R", 0,
	  "Open round R, or print its cohort again (default: the next)" },
	{ "key", KEY_KEY, "TASK", 0,
	  "Name the draw instead of numbering it; a repeat renews its lease" },
	{ "lease", KEY_LEASE, "TIME", 0,
	  "Keep the chosen busy until they report, for TIME at most" },
	{ "long", 'l', NULL, 0, "Print records, not bare ids" },
	{ "hosts", KEY_HOSTS, "N", 0, "With -l: spread the cohort over N executors" },
	{ "dry-run", KEY_DRY_RUN, NULL, 0, "Choose without recording" },
	{ "explain", KEY_EXPLAIN, NULL, 0, "A dry run that prints each client's score" },
	{ "from", KEY_FROM, "RECORDS", 0, "Choose the clients that this file lists",
	  FL_HELP_COHORT },
	{ "wait", KEY_WAIT, "TIME", 0, "Wait up to TIME for --min clients" },
	{ 0 },
};

static void check_options(struct options *options)
{
	const struct fl_select_options *select = &options->cohort.select;
	const bool is_for_testing = select->deviation || select->demand_count;
	const bool has_size = select->k || select->fraction || select->sample_rate ||
			      options->cohort.takes_all || is_for_testing;

	if (options->from && (has_size || select->overcommit))
		fl_cli_usage("--from names the whole cohort, so give no size for it");
	options->only_sets = !has_size && !options->from;
	if (options->only_sets &&
	    (!select->assignments.has_any || select->round || select->key || select->is_dry_run ||
	     select->min || select->overcommit || select->lease || select->has_seed ||
	     select->filter.condition_count || options->wait || options->is_long))
		fl_cli_usage("say how many to choose, with -k N, --fraction F or --all");
	if (options->cohort.takes_all && is_for_testing)
		fl_cli_usage("--all cannot go with --deviation or --cover");
	if (select->sample_rate && (is_for_testing || select->has_seed))
		fl_cli_usage(
			"--sample-rate draws in secret, so give no --seed, --deviation or --cover");
	if (select->round && select->key)
		fl_cli_usage("--round and --key: give only one");
	if (options->hosts && (!options->is_long || options->explains))
		fl_cli_usage("--hosts goes with -l, and not with --explain");
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct options *options = state->input;
	struct fl_select_options *select = &options->cohort.select;
	struct fl_error error;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = state->child_inputs[1] = &options->state;
		state->child_inputs[2] = &options->state.no_sync;
		state->child_inputs[3] = &options->cohort;
		state->child_inputs[4] = select;
		state->child_inputs[5] = &options->listing;
		state->child_inputs[6] = &options->input;
		break;
	case KEY_FROM:
		options->from = arg;
		break;
	case KEY_ROUND:
		select->round = fl_cli_round(arg);
		break;
	case KEY_KEY:
		if (fl_id_check(arg, &error) != FL_OK)
			fl_cli_usage("--key: like an id: %s", error.message);
		select->key = arg;
		break;
	case KEY_WAIT:
		options->wait = fl_cli_time("--wait", arg);
		select->filter.allows_unknown_keys = true;
		break;
	case KEY_LEASE:
		select->lease = fl_cli_time("--lease", arg);
		if (select->lease <= 0 || select->lease > 1e15)
			fl_cli_usage("--lease: %s is not over 0 and up to 1e15 seconds", arg);
		break;
	case 'l':
		options->is_long = true;
		break;
	case KEY_HOSTS:
		options->hosts = (uint32_t)fl_cli_count("--hosts", arg, 1, 65536);
		break;
	case KEY_EXPLAIN:
	case KEY_DRY_RUN:
		options->explains |= key == KEY_EXPLAIN;
		select->is_dry_run = true;
		break;
	case ARGP_KEY_END:
		options->is_long |= options->listing.is_chosen;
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
	"-k N|--fraction F|--all|--sample-rate Q|--from RECORDS\n--set NAME=VALUE",
	"Choose a round's clients, record them, and print their ids.\v"
	"Policies: random (default), oort, weighted, round-robin, power-of-choice.",
	(const struct argp_child[]){ { &fl_state_argp },
				     { &fl_time_argp },
				     { &fl_no_sync_argp },
				     { &fl_cohort_argp },
				     { &fl_testing_argp },
				     { &fl_listing_argp },
				     { &fl_input_argp },
				     { 0 } },
};

static void write_record(void *writer, const struct fl_record *record)
{
	fl_writer_put(writer, record);
}

static enum fl_code explain(struct fl_state *state, struct options *options, struct fl_error *err)
{
	static const char *const columns[] = { "id", "tried", "score", "pool", "chosen" };
	struct fl_writer *writer = fl_writer_new(stdout, &options->listing);

	for (size_t i = 0; i < FL_COUNT(columns); i++)
		fl_writer_declare(writer, columns[i]);

	enum fl_code code = fl_writer_check_fields(writer, err);

	if (code == FL_OK)
		code = fl_state_read_whole(state, err);
	options->cohort.select.time = fl_cli_now(&options->state);
	if (code == FL_OK)
		code = fl_select_explain(state, &options->cohort.select, write_record, writer,
					 &fl_cli_observer, err);
	fl_writer_end(writer, code);
	return code;
}

static void print_ids(const struct fl_round *round)
{
	struct fl_buffer lines = { 0 };

	for (size_t i = 0; i < round->count; i++)
		if (round->members[i].chosen)
			fl_buffer_printf(&lines, "%s\n", round->members[i].id);

	const char *line = fl_bare_ids_misread(&lines, fl_client_keys);

	if (!line)
		line = fl_bare_ids_misread(&lines, fl_report_keys);
	if (line)
		fl_cli_say("the id \"%.*s\" does not read back from a bare list; "
			   "give -l, or give the next command --input-format ids",
			   (int)strcspn(line, "\n"), line);
	fputs(fl_buffer_text(&lines), stdout);
	fl_buffer_free(&lines);
}

static enum fl_code choose(struct fl_state *state, struct options *options, struct fl_error *err)
{
	struct fl_select_options *select = &options->cohort.select;
	struct fl_buffer lines = { 0 };
	struct fl_round round;

	FL_TRY(fl_state_begin(state, select->is_dry_run ? FL_STATE_READ : FL_STATE_WRITE, err));
	select->time = fl_cli_now(&options->state);

	enum fl_code code = fl_select(state, select, &round, &fl_cli_observer, err);

	if (code == FL_OK)
		code = fl_listing_check(&options->listing, fl_cohort_check_field, &state->tables,
					err);
	if (code == FL_OK && options->is_long)
		code = fl_cohort_put_lines(&lines, &state->tables, select, &round, options->hosts,
					   err);
	code = fl_state_end(state, code, err);
	if (code == FL_OK && options->is_long)
		fl_cli_print_lines(&lines, &options->listing);
	else if (code == FL_OK)
		print_ids(&round);
	fl_buffer_free(&lines);
	fl_round_free(&round);
	return code;
}

static enum fl_code choose_in_time(struct fl_state *state, struct options *options,
				   struct fl_error *err)
{
	const double deadline = fl_monotonic() + options->wait;
	int watch = options->wait ? fl_watch_open(options->state.path) : -1;
	enum fl_code code;

	while ((code = (options->explains ? explain : choose)(state, options, err)) != FL_OK &&
	       (code == FL_ELATER || code == FL_ENOINPUT) && options->wait) {
		if (fl_monotonic() >= deadline) {
			err->code = FL_ELATER;
			code = fl_fail_at(err, "after %gs", options->wait);
			break;
		}
		fl_watch_wait(watch, deadline);
	}
	fl_close(&watch);
	return code;
}

static enum fl_code store_settings(struct fl_state *state, const struct options *options,
				   struct fl_error *err)
{
	FL_TRY(fl_state_begin(state, FL_STATE_CREATE, err));
	return fl_state_end(
		state, fl_settings_store(state, &options->cohort.select.assignments, err), err);
}

static enum fl_code read_given(struct options *options, struct fl_error *err)
{
	options->input.operands = &options->from;
	options->input.operand_count = 1;
	options->input.files_only = options->input.refuses_unknown_ids = true;
	options->input.keys = fl_client_keys;
	options->cohort.select.given = &options->given;
	options->cohort.select.given_by = fl_input_name(options->from);
	return fl_read_records(&options->input, fl_gather_id, &options->given, err);
}

int main(int argc, char **argv)
{
	struct options options = { 0 };
	struct fl_error error;

	fl_cli_parse(&argp, argv, &options);

	struct fl_state *state = fl_cli_state(&options.state);
	enum fl_code code = options.from ? read_given(&options, &error) : FL_OK;

	if (code == FL_OK)
		code = options.only_sets ? store_settings(state, &options, &error) :
					   choose_in_time(state, &options, &error);
	fl_buffer_free(&options.given);
	fl_state_free(state);
	fl_filter_free(&options.cohort.select.filter);
	free(options.cohort.select.demands);
	return fl_cli_status(code, &error);
}
