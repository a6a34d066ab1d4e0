/* Lines and notes about an erased client are dropped. Others that name it lose that field, and the
 * totals of its rounds are counted again, since its figures could be derived from the old ones. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "audit/history.h"
#include "base/memory.h"
#include "flow/coordinator/run_record.h"
#include "flow/runner/trainer_log.h"
#include "flow/task/kept.h"
#include "select/close.h"
#include "state/clients.h"
#include "state/notes.h"
#include "state/rewrite.h"
#include "upkeep/run_folder.h"
#include "upkeep/upkeep.h"

struct erasure {
	struct fl_state *state;
	struct fl_names ids; /* Sorted. */
	struct fl_rewrite rewrite;
	struct fl_buffer copy, line;
	uint32_t *rounds; /* Those that have lost a line. */
	size_t round_count, capacity;
	bool has_changed;
};

static bool is_erased(const struct erasure *erasure, const char *id)
{
	return id &&
	       bsearch(&id, erasure->ids.items, erasure->ids.count, sizeof(id), fl_text_compare);
}

static bool mentions_any(const struct erasure *erasure, const char *text)
{
	for (size_t i = 0; i < erasure->ids.count; i++) {
		const char *id = erasure->ids.items[i];

		for (const char *at = text; (at = strstr(at, id)); at++)
			if ((at == text || !isalnum((unsigned char)at[-1])) &&
			    !isalnum((unsigned char)at[strlen(id)]))
				return true;
	}
	return false;
}

/* A note about a client is named "site ID", "cell RUN MODEL ID" or "cell RUN site:ID OTHER". */
static bool is_note_of_erased(const struct erasure *erasure, const char *name)
{
	const char *cell = fl_note_subject(name, "cell"), *model = cell ? strchr(cell, ' ') : NULL;
	const char *site = model ? strchr(model + 1, ' ') : NULL;
	bool is_found = is_erased(erasure, site ? site + 1 : fl_note_subject(name, "site"));

	for (size_t i = 0; site && fl_text_starts(model, " site:") && i < erasure->ids.count; i++) {
		char *own = fl_path_expand(" site:{id} ", "{id}", erasure->ids.items[i]);

		is_found |= fl_text_starts(model, own);
		free(own);
	}
	return is_found;
}

/* Take the erased clients out of the fields that runs fill with ids and with messages. */
static bool scrub(const struct erasure *erasure, struct fl_record *record)
{
	static const char *const id_keys[] = { "maker", "best_maker", "previous", "aggregator" };
	static const char *const text_keys[] = { "reason", "stopped", "error" };
	bool has_changed = false;

	for (size_t i = 0; i < FL_COUNT(id_keys) && fl_text_is(record->fields[0].value, "note");
	     i++)
		if (is_erased(erasure, fl_record_get(record, id_keys[i]))) {
			fl_record_remove(record, id_keys[i]);
			has_changed = true;
		}
	for (size_t i = 0;
	     i < FL_COUNT(text_keys) && !fl_text_is(record->fields[0].value, "client"); i++) {
		const char *text = fl_record_get(record, text_keys[i]);

		if (text && mentions_any(erasure, text))
			has_changed = fl_record_set(record, text_keys[i], "erased");
	}
	/* A line with an id has a client's own keys, and not a hook's. */
	for (struct fl_field *field = record->fields; field < record->fields + record->count;
	     field++)
		if (fl_text_starts(field->key, "global_") && !fl_record_get(record, "id") &&
		    isnan(fl_stored_real(field->value)) && mentions_any(erasure, field->value)) {
			field->value = "erased";
			has_changed = true;
		}
	return has_changed;
}

static bool has_lost_lines(const struct erasure *erasure, uint32_t round)
{
	size_t i = erasure->round_count;

	while (i > 0 && erasure->rounds[i - 1] != round)
		i--;
	return i > 0;
}

static enum fl_code put_new_totals(struct erasure *erasure, struct fl_record *record,
				   uint32_t number, struct fl_error *err)
{
	struct fl_round round;

	FL_TRY(fl_round_load(&round, erasure->state, number, err));

	struct fl_round rest = { .members = fl_alloc(round.count, sizeof(*round.members)) };

	for (size_t i = 0; i < round.count; i++)
		if (!is_erased(erasure, round.members[i].id))
			rest.members[rest.count++] = round.members[i];
	fl_round_put_recounted(&erasure->line, record, &rest);
	free(rest.members);
	fl_round_free(&round);
	return FL_OK;
}

static enum fl_code keep_new_line(struct erasure *erasure, const struct fl_log_line *old,
				  struct fl_error *err)
{
	erasure->has_changed = true;
	return fl_rewrite_keep(
		&erasure->rewrite,
		&(struct fl_log_line){ erasure->line.data, erasure->line.size, old->batch }, err);
}

/* A receipt leaves its SHA-256, which its round's entry lists, so that the history stays whole. */
static enum fl_code erase_receipt(struct erasure *erasure, const struct fl_log_line *line,
				  struct fl_error *err)
{
	struct fl_statement receipt;
	const enum fl_code code = fl_statement_parse(&receipt, line->text, &fl_receipt_format, err);

	if (code == FL_OK)
		fl_put_erased_receipt(&erasure->line, fl_statement_get(&receipt, "run"),
				      receipt.sha256);
	fl_statement_free(&receipt);
	return code == FL_OK ? keep_new_line(erasure, line, err) : code;
}

static enum fl_code filter_line(void *context, const struct fl_log_line *line, struct fl_error *err)
{
	struct erasure *erasure = context;
	const uint32_t round = fl_round_of_line(line);
	struct fl_record record;

	FL_TRY(fl_line_parse(line, &erasure->copy, &record, err));

	const char *kind = record.fields[0].value;
	const char *note = fl_text_is(kind, "note") ? record.fields[1].value : NULL;
	const bool has_erased_id = is_erased(erasure, fl_record_get(&record, "id"));

	fl_buffer_resize(&erasure->line, 0);
	if (has_erased_id && note && fl_note_subject(note, FL_RECEIPT_NOTE))
		return erase_receipt(erasure, line, err);
	if (has_erased_id || (note && is_note_of_erased(erasure, note))) {
		if (round && !has_lost_lines(erasure, round)) {
			erasure->rounds = fl_grow(erasure->rounds, &erasure->capacity,
						  erasure->round_count + 1, sizeof(round));
			erasure->rounds[erasure->round_count++] = round;
		}
		erasure->has_changed = true;
		return FL_OK;
	}

	const bool is_signed = note && fl_is_history_note(note);
	const bool was_scrubbed = !is_signed && scrub(erasure, &record);

	if (fl_text_is(kind, "close") && has_lost_lines(erasure, round))
		FL_TRY(put_new_totals(erasure, &record, round, err));
	else if (was_scrubbed)
		fl_put_record(&erasure->line, &record);
	else
		return fl_rewrite_keep(&erasure->rewrite, line, err);
	fl_put_end(&erasure->line);
	return keep_new_line(erasure, line, err);
}

static void put_place(struct fl_buffer *places, const char *path, const char *what)
{
	fl_put(places, "what", what);
	fl_put_given(places, "path", path);
	fl_put_end(places);
}

/* Append the place if it exists, and free `path`. */
static void put_if_there(struct fl_buffer *places, char *path, const char *what)
{
	if (access(path, F_OK) == 0)
		put_place(places, path, what);
	free(path);
}

static void put_places_of_run(const struct erasure *erasure, const char *run,
			      struct fl_buffer *places)
{
	char *recorded = fl_run_folder_of(erasure->state, run);
	char *folder = recorded ? fl_beside_state(erasure->state, recorded) : NULL;
	struct fl_run_record record;

	fl_run_record_load(&record, &erasure->state->tables, run);
	for (size_t i = 0; folder && i < erasure->ids.count; i++) {
		const struct fl_task task = { .site = erasure->ids.items[i],
					      .run = run,
					      .token = record.token };

		put_if_there(places, fl_trainer_log_path(folder, task.site), "its trainer's log");
		put_if_there(places, fl_kept_client_folder(folder, &task), "its kept state");
	}
	put_place(places, folder,
		  "a run's folder: its scores, updates, and the models that it helped to train");
	free(recorded);
	free(folder);
}

static enum fl_code erase(struct erasure *erasure, struct fl_error *err)
{
	struct fl_state *state = erasure->state;

	FL_TRY(fl_rewrite_open(&erasure->rewrite, state, NULL, err));
	FL_TRY(fl_log_scan(&state->log, (struct fl_mark){ 0 }, state->log.end.offset, filter_line,
			   erasure, err));
	FL_TRY(fl_tables_check(&state->tables, &state->log, err));
	return erasure->has_changed ? fl_rewrite_commit(&erasure->rewrite, err) : FL_OK;
}

enum fl_code fl_state_erase(struct fl_state *state, const struct fl_buffer *ids,
			    struct fl_buffer *places, const struct fl_observer *observer,
			    struct fl_error *err)
{
	struct erasure erasure = { state };
	struct fl_tables *tables = &state->tables;
	const char *run;

	FL_TRY(fl_state_begin(state, FL_STATE_WRITE, err));
	fl_names_split(&erasure.ids, ids);
	qsort(erasure.ids.items, erasure.ids.count, sizeof(char *), fl_text_compare);

	const enum fl_code code = erase(&erasure, err);

	fl_rewrite_close(&erasure.rewrite);
	fl_state_abort(state);
	for (size_t i = 0; i < erasure.ids.count && code == FL_OK; i++)
		if (fl_client_find_any(tables, erasure.ids.items[i]) == FL_NO_CLIENT)
			fl_warn(observer, "%s: there is no client %s", state->log.path,
				erasure.ids.items[i]);
	for (uint32_t i = 0; i < fl_note_count(tables); i++)
		if ((run = fl_run_of_note(tables, i)))
			put_places_of_run(&erasure, run, places);
	put_place(places, NULL, "backups and other copies of the state");
	put_place(places, NULL, "saved output of any command, such as logs and cron's mail");
	put_place(places, NULL, "a server's spool, until fl-serve --forget site=ID");
	fl_buffer_free(&erasure.copy);
	fl_buffer_free(&erasure.line);
	free(erasure.rounds);
	free(erasure.ids.items);
	return code;
}
