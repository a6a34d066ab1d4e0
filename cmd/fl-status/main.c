#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "cli/cli.h"
#include "cli/records.h"
#include "follow.h"
#include "net/admin.h"
#include "rounds/rounds_report.h"
#include "status/plot_data.h"
#include "status/prometheus.h"
#include "status/run_records.h"
#include "status/runs_report.h"
#include "status/summary.h"
#include "status/tensorboard.h"

/* The output gathered from all states. Nothing is printed or written until all are read. */
struct report {
	const struct status_options *options;
	struct fl_buffer text;
	struct fl_plot plots[FL_PLOTS_MAX];
	size_t plot_count;
	struct fl_events *events; /* For each state. */
};

static enum fl_code add_rounds(struct report *report, struct fl_state *state, fl_round_printer *put,
			       struct fl_error *err)
{
	const struct fl_status_query *query = &report->options->query;
	const struct fl_round_list rounds = fl_round_list_of(&state->tables, query->run);
	enum fl_code code = FL_OK;
	size_t compacted = 0;

	for (size_t i = 0; i < rounds.count && code == FL_OK; i++) {
		code = put(&report->text, state, &rounds.items[i], query, err);
		compacted += fl_round_at(&state->tables, rounds.items[i].place)->is_compacted;
	}
	if (compacted && put == fl_round_put_reports)
		fl_cli_say("%s: compacting dropped the reports of %zu of the %zu rounds",
			   state->log.path, compacted, rounds.count);
	free(rounds.items);
	return code;
}

static enum fl_code add_summary(struct report *report, struct fl_state *state, struct fl_error *err)
{
	const struct status_options *options = report->options;
	struct fl_buffer *text = &report->text;

	if (options->path_count > 1) {
		fl_buffer_add_text(text, text->size ? "\nstate     " : "state     ");
		fl_put_quoted(text, state->log.path);
		fl_put_end(text);
	}
	FL_TRY(fl_summary_put(text, state, options->query.run, fl_cli_now(&options->state), err));
	return fl_runs_put(text, state, options->query.run, err);
}

static enum fl_code add_plot(struct report *report, struct fl_state *state, struct fl_error *err)
{
	const struct status_options *options = report->options;
	size_t line = options->joins_seeds ? 0 : report->plot_count;

	if (fl_path_refers_to(options->output, state->log.fd))
		return fl_fail(err, FL_EUSAGE, "%s: that is the state itself", options->output);

	char *title = fl_plot_title(state->log.path, options->joins_seeds);

	while (line < report->plot_count && !fl_text_is(report->plots[line].title, title))
		line++;
	if (line == report->plot_count && line < FL_PLOTS_MAX)
		report->plots[report->plot_count++].title = title;
	else
		free(title);
	if (line == FL_PLOTS_MAX)
		return fl_fail(err, FL_EUSAGE,
			       "%s: it would begin another line, and one picture holds at most %d",
			       state->log.path, FL_PLOTS_MAX);
	return fl_plot_add_state(&report->plots[line], state, &options->query, err);
}

static enum fl_code add_state(struct report *report, struct fl_state *state, size_t index,
			      struct fl_error *err)
{
	const struct status_options *options = report->options;

	FL_TRY(fl_state_read_whole(state, err));
	FL_TRY(fl_run_check_known(state, options->query.run, err));
	switch (options->mode) {
	case MODE_CHECK:
		return FL_OK;
	case MODE_ROUNDS:
		return add_rounds(report, state, fl_round_put_line, err);
	case MODE_REPORTS:
		return add_rounds(report, state, fl_round_put_reports, err);
	case MODE_RUNS:
		fl_runs_put_lines(&report->text, state, &options->query);
		return FL_OK;
	case MODE_PLOT:
		return add_plot(report, state, err);
	case MODE_TENSORBOARD:
		return fl_events_gather(&report->events[index], state, &options->query, err);
	case MODE_PROMETHEUS:
		return fl_prometheus_gather(&report->text, state, fl_cli_now(&options->state),
					    &options->query, err);
	default:
		return add_summary(report, state, err);
	}
}

static enum fl_code gather(struct report *report, struct fl_error *err)
{
	const struct status_options *options = report->options;
	enum fl_code code = FL_OK;

	if (options->endpoint.server)
		return fl_server_status(&options->endpoint, &report->text, err);
	for (size_t i = 0; i < options->path_count && code == FL_OK; i++) {
		struct fl_state *state = fl_state_new(
			options->paths[i], options->mode == MODE_CHECK ? FL_STATE_NO_INDEX : 0);

		code = add_state(report, state, i, err);
		fl_state_free(state);
	}
	return code;
}

/* The latest round may lack a key that others have, and the other gauges are still wanted. */
static void print_gauges(const struct report *report, struct fl_error *err)
{
	struct fl_buffer gauges = { 0 };

	if (status_check_keys(report->options, err) != FL_OK)
		fl_cli_say("%s among the latest", err->message);
	fl_prometheus_put(&gauges, fl_buffer_text(&report->text), report->options->endpoint.server);
	fputs(fl_buffer_text(&gauges), stdout);
	fl_buffer_free(&gauges);
}

/* A table's columns come in the order of their first use. Runs come before sites, so the keys
 * about kits must be held back, or they would move the columns that scripts cut from sites. */
static void print_server(const struct fl_buffer *text, const struct fl_listing *listing)
{
	static const char *const last[] = { "expires", "admin" };
	struct fl_writer *writer = fl_writer_new(stdout, listing);
	char *copy = fl_strdup(fl_buffer_text(text));
	bool is_used[FL_COUNT(last)] = { 0 };
	struct fl_record record;
	struct fl_error unused;

	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
		if (fl_record_parse(&record, line, FL_FIELDS_MAX, &unused) != FL_OK)
			continue;
		for (size_t i = 0; i < FL_COUNT(last); i++) {
			is_used[i] |= fl_record_get(&record, last[i]) != NULL;
			fl_record_remove(&record, last[i]);
		}
		for (size_t i = 0; i < record.count; i++)
			fl_writer_declare(writer, record.fields[i].key);
	}
	for (size_t i = 0; i < FL_COUNT(last); i++)
		if (is_used[i])
			fl_writer_declare(writer, last[i]);
	fl_writer_put_lines(writer, fl_buffer_text(text));
	fl_writer_close(writer);
	free(copy);
}

static enum fl_code print(struct report *report, struct fl_error *err)
{
	const struct status_options *options = report->options;
	struct fl_buffer *text = &report->text;

	switch (options->mode) {
	case MODE_PLOT:
		FL_TRY(status_check_keys(options, err));
		fl_plot_draw(report->plots, report->plot_count, &options->query.fields, text);
		return fl_write_file(options->output, text->data, text->size, 0, err);
	case MODE_TENSORBOARD:
		FL_TRY(status_check_keys(options, err));
		for (size_t i = 0; i < options->path_count; i++)
			FL_TRY(fl_events_write(&report->events[i], options->output,
					       options->paths[i], &options->query, err));
		return FL_OK;
	case MODE_PROMETHEUS:
		print_gauges(report, err);
		return FL_OK;
	default: /* The summary never has --format or --fields, so its text is printed unchanged. */
		FL_TRY(fl_named_keys_check(&options->query.sums, "--sum", err));
		FL_TRY(fl_listing_check_lines(&options->listing, status_known_keys(options),
					      fl_buffer_text(text), err));
		(options->endpoint.server ? print_server : fl_cli_print_lines)(text,
									       &options->listing);
		return FL_OK;
	}
}

static enum fl_code report_once(const struct status_options *options, struct fl_error *err)
{
	struct report report = { options,
				 .events = fl_alloc(options->path_count, sizeof(*report.events)) };
	enum fl_code code = gather(&report, err);

	if (code == FL_OK)
		code = print(&report, err);
	for (size_t i = 0; i < report.plot_count; i++)
		fl_plot_free(&report.plots[i]);
	for (size_t i = 0; i < options->path_count; i++)
		fl_buffer_free(&report.events[i].bytes);
	free(report.events);
	fl_buffer_free(&report.text);
	return code;
}

int main(int argc, char **argv)
{
	struct status_options options = { 0 };
	struct fl_error error;

	fl_cli_parse(&status_argp, argv, &options);

	const enum fl_code code =
		options.follows ? status_follow(&options, &error) : report_once(&options, &error);

	fl_named_keys_free(&options.query.fields);
	fl_named_keys_free(&options.query.sums);
	return fl_cli_status(code, &error);
}
