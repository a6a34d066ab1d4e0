#include "status/prometheus.h"

#include <math.h>
#include <search.h>
#include <stdlib.h>
#include <time.h>

#include "base/memory.h"
#include "base/number.h"
#include "rounds/rounds_report.h"
#include "state/notes.h"
#include "status/run_records.h"
#include "status/summary.h"

/* A gauge comes from one key of the records of one kind. Ids and users' keys are only ever the
 * values of labels, so that no name depends on them. */
static const struct gauge {
	const char *kind, *key, *name, *help;
	bool is_text; /* The value becomes a label, and the gauge is 1. */
} gauges[] = {
	{ "state", "clients", "clients", "Clients within the sample bounds." },
	{ "state", "eligible", "clients_eligible", "Clients that can be chosen now." },
	{ "state", "tried", "clients_tried", "Clients that have reported." },
	{ "state", "offline", "clients_offline", "Clients that are offline." },
	{ "state", "leased", "clients_leased", "Clients with a live lease." },
	{ "state", "samples", "samples", "The samples of all clients." },
	{ "state", "rounds", "rounds", "Rounds, open or closed." },
	{ "state", "open", "rounds_open", "Rounds that have not closed." },
	{ "progress", "status", "run_status", "Whether a run is running, and if not why.", true },
	{ "progress", "done", "run_rounds_done", "A run's complete rounds." },
	{ "progress", "rounds", "run_rounds_wanted", "The rounds that a run was asked for." },
	{ "progress", "ended", "run_ended_early", "What ended a run before its last round.", true },
	{ "progress", "best_metric", "run_best_metric", "The metric of a run's best model." },
	{ "progress", "best_round", "run_best_round", "The round that made a run's best model." },
	{ "round", "round", "round", "The number of the latest final round." },
	{ "round", "closed", "round_closed_timestamp_seconds", "When that round closed." },
	{ "field", "number", "round_value", "A number of the latest final round." },
	{ "field", "text", "round_info", "A text of the latest final round.", true },
	{ "server", "up", "server_up", "The server answered." },
	{ "collective", "size", "collective_ranks", "The ranks of an open collective." },
	{ "collective", "age", "collective_age_seconds", "The time since its first call." },
	{ "collective", "waiting_for", "collective_waiting", "The ranks that it waits for.", true },
	{ "collective", "done", "collective_done_bytes", "How much of its result has moved." },
	{ "collective", "length", "collective_length_bytes", "The size of its result." },
	{ "grpc", "size", "grpc_ranks", "The ranks of the gRPC job." },
	{ "grpc", "seq", "grpc_seq", "The call that the gRPC job has reached." },
	{ "run", "state", "spool_run_state", "Whether a run is open, paused or ended.", true },
	{ "run", "letters", "spool_letters", "The letters that the spool holds for a run." },
	{ "run", "models", "spool_models", "The models that the spool holds for a run." },
	{ "run", "length", "spool_bytes", "The size of those letters and models." },
	{ "site", "online", "site_online", "Whether a site counts as online." },
	{ "site", "connected", "site_connected", "Whether a site has a connection." },
	{ "site", "silent", "site_silent_seconds", "The time since a site was heard from." },
	{ "site", "round", "site_round", "The highest round that a site has worked on." },
	{ "site", "action", "site_action", "What a site last said that it does.", true },
	{ "site", "error", "site_error", "A site's last failure in its run.", true },
	{ "server", "expires", "server_kit_expiry_timestamp_seconds", "When its own kit ends." },
	{ "run", "expires", "run_kit_expiry_timestamp_seconds", "When a coordinator's kit ends." },
	{ "site", "expires", "site_kit_expiry_timestamp_seconds", "When a site's kit ends." },
};

/* The keys that tell the records of a kind apart. */
static const struct {
	const char *kind, *keys[3];
} identities[] = {
	{ "state", { "state" } },
	{ "progress", { "state", "run" } },
	{ "round", { "state", "run" } },
	{ "field", { "state", "run", "key" } },
	{ "run", { "run" } },
	{ "collective", { "group", "seq", "call" } },
	{ "site", { "id" } },
};

static void begin_record(struct fl_buffer *lines, const char *kind, const struct fl_state *state,
			 const char *run)
{
	fl_put(lines, "kind", kind);
	fl_put(lines, "state", state->log.path);
	fl_put_given(lines, "run", run);
}

static void put_round(struct fl_buffer *lines, const struct fl_state *state,
		      struct fl_record *round, const struct fl_status_query *query)
{
	begin_record(lines, "round", state, query->run);
	fl_put_given(lines, "round", fl_record_get(round, "round"));
	fl_put_given(lines, "closed", fl_record_get(round, "closed"));
	fl_put_end(lines);
	fl_round_keep_exported(round, query);
	for (const struct fl_field *field = round->fields; field < round->fields + round->count;
	     field++) {
		begin_record(lines, "field", state, query->run);
		fl_put(lines, "key", field->key);
		fl_put(lines, isnan(fl_round_field_number(field)) ? "text" : "number",
		       field->value);
		fl_put_end(lines);
	}
}

/* The latest final round of the query's run, or without one, of those that belong to no run. */
static enum fl_code gather_round(struct fl_buffer *lines, struct fl_state *state,
				 const struct fl_status_query *query, struct fl_error *err)
{
	struct fl_round_list rounds = fl_round_list_of(&state->tables, query->run);
	struct fl_buffer text = { 0 };
	struct fl_record record;
	enum fl_code code = FL_OK;

	fl_round_list_keep_final(&rounds, &state->tables);
	while (rounds.count && !query->run &&
	       fl_round_progress(&state->tables, rounds.items[rounds.count - 1].place))
		rounds.count--;
	if (rounds.count &&
	    (code = fl_round_describe(&record, &text, state, &rounds.items[rounds.count - 1], query,
				      err)) == FL_OK)
		put_round(lines, state, &record, query);
	fl_buffer_free(&text);
	free(rounds.items);
	return code;
}

enum fl_code fl_prometheus_gather(struct fl_buffer *lines, struct fl_state *state, double time,
				  const struct fl_status_query *query, struct fl_error *err)
{
	struct fl_status_query of_run = *query;

	begin_record(lines, "state", state, NULL);
	FL_TRY(fl_summary_put_fields(lines, state, time, err));
	fl_put_end(lines);
	for (uint32_t i = 0; i < fl_note_count(&state->tables); i++)
		if ((of_run.run = fl_run_wanted_at(&state->tables, i, query->run))) {
			begin_record(lines, "progress", state, NULL);
			fl_run_put_fields(lines, state, of_run.run);
			fl_put_end(lines);
			FL_TRY(gather_round(lines, state, &of_run, err));
		}
	return query->run ? FL_OK : gather_round(lines, state, query, err);
}

/* A label's value must be UTF-8, and has escapes only for quotes, backslashes and newlines. */
static void put_label(struct fl_buffer *series, const char *name, const char *value)
{
	if (!value)
		return;

	char *printable = fl_strdup(value);

	fl_text_make_printable(printable);
	fl_buffer_printf(series, "%s%s=", series->data[series->size - 1] == '{' ? "" : ",", name);
	fl_put_quoted(series, printable);
	free(printable);
}

/* The gauge's name and labels. The caller frees them. */
static char *series_of(const struct gauge *gauge, const struct fl_record *record,
		       const char *server)
{
	struct fl_buffer series = { 0 };

	fl_buffer_printf(&series, "flpipe_%s{", gauge->name);
	put_label(&series, "server", server);
	for (size_t i = 0; i < FL_COUNT(identities); i++)
		for (size_t k = 0; k < FL_COUNT(identities[i].keys); k++) {
			const char *key = identities[i].keys[k];

			if (key && fl_text_is(identities[i].kind, gauge->kind))
				put_label(&series, key, fl_record_get(record, key));
		}
	if (gauge->is_text)
		put_label(&series, gauge->key, fl_record_get(record, gauge->key));
	fl_buffer_add_byte(&series, '}');
	return series.data;
}

/* The format wants each gauge's samples together, and no series twice. */
struct exposition {
	const char *server;
	struct fl_buffer samples[FL_COUNT(gauges)];
	void *seen; /* A tree of the series so far. */
};

/* NAN if the text is no number, flag or date. */
static double number_of(const char *text)
{
	struct tm date = { 0 };

	if (fl_text_is(text, "yes") || fl_text_is(text, "no"))
		return fl_text_is(text, "yes");
	return text && strptime(text, "%Y-%m-%dT%H:%M:%SZ", &date) ? (double)timegm(&date) :
								     fl_stored_real(text);
}

static void add_sample(struct exposition *exposition, const struct gauge *gauge,
		       const struct fl_record *record)
{
	const char *text = fl_record_get(record, gauge->key);
	const double value = gauge->is_text ? 1 : number_of(text);
	char number[FL_NUMBER_SIZE];

	if (!text || isnan(value))
		return;

	char *series = series_of(gauge, record, exposition->server);
	char *const *kept = tsearch(series, &exposition->seen, fl_text_order);

	if (kept && *kept == series)
		fl_buffer_printf(&exposition->samples[gauge - gauges], "%s %s\n", series,
				 fl_print_real(number, value));
	else
		free(series);
}

void fl_prometheus_put(struct fl_buffer *text, const char *lines, const char *server)
{
	struct exposition exposition = { server };
	char *copy = fl_format("%s%s", server ? "kind=server up=1\n" : "", lines);
	struct fl_record record;
	struct fl_error unused;

	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
		if (fl_record_parse(&record, line, FL_FIELDS_MAX, &unused) != FL_OK)
			continue;
		for (size_t i = 0; i < FL_COUNT(gauges); i++)
			if (fl_text_is(fl_record_get(&record, "kind"), gauges[i].kind))
				add_sample(&exposition, &gauges[i], &record);
	}
	for (size_t i = 0; i < FL_COUNT(gauges); i++) {
		if (exposition.samples[i].size)
			fl_buffer_printf(text, "# HELP flpipe_%s %s\n# TYPE flpipe_%s gauge\n%s",
					 gauges[i].name, gauges[i].help, gauges[i].name,
					 exposition.samples[i].data);
		fl_buffer_free(&exposition.samples[i]);
	}
	tdestroy(exposition.seen, free);
	free(copy);
}
