/* The log is cut where the oldest of the kept rounds opens. What follows stays as it is. What comes
 * before is replaced by the tables as they were there: clients, settings, notes, rounds, histories.
 * An older round that is still needed keeps its lines among the others' summaries, and a signed
 * history keeps all of its own. */
#include <stdlib.h>

#include "audit/history.h"
#include "base/memory.h"
#include "flow/coordinator/run_record.h"
#include "select/metrics.h"
#include "state/clients.h"
#include "state/history.h"
#include "state/notes.h"
#include "state/rewrite.h"
#include "upkeep/upkeep.h"

struct compaction {
	struct fl_state *state;
	struct fl_mark cut;
	bool *is_whole; /* By a round's place: it keeps its lines. */
	struct fl_tables before; /* As of the cut. */
	struct fl_rewrite rewrite;
	struct fl_buffer lines;
	struct fl_record last; /* The summary just before, if there is one. */
	struct fl_buffer last_text; /* Its strings. */
	uint32_t round; /* The round whose lines are being copied. */
};

static void keep_whole(struct compaction *compaction, const struct fl_round_row *row)
{
	if (row && !row->is_compacted)
		compaction->is_whole[row - fl_round_at(&compaction->state->tables, 0)] = true;
}

/* Keep whole each run's last and next round, the round of Oort's last step, and those of live
 * leases. In an asynchronous run, Oort's step includes all later rounds. */
static void keep_needed_rounds(struct compaction *compaction, double time)
{
	struct fl_tables *tables = &compaction->state->tables;
	struct fl_run_record record;
	const char *run;
	uint32_t place = fl_round_count(tables);
	bool has_tasks = false;

	for (uint32_t i = 0; i < fl_note_count(tables); i++)
		if ((run = fl_run_of_note(tables, i))) {
			fl_run_record_load(&record, tables, run);
			has_tasks |= record.tasks > 0;
			keep_whole(compaction, fl_run_round_find(tables, run, record.done));
			keep_whole(compaction, fl_run_round_find(tables, run, record.done + 1));
		}
	while (place-- > 0)
		if (fl_entry_get(tables, fl_round_at(tables, place)->entry, "step")) {
			do
				keep_whole(compaction, fl_round_at(tables, place));
			while (has_tasks && ++place < fl_round_count(tables));
			break;
		}
	for (uint32_t i = 0; i < fl_client_end(tables); i++)
		if (fl_is_leased(fl_history_of(tables, i), time))
			keep_whole(compaction,
				   fl_round_find(tables, fl_history_of(tables, i)->lease_round));
}

/* False if no round is left to compact. */
static bool choose_rounds(struct compaction *compaction, uint32_t keep, double time)
{
	struct fl_tables *tables = &compaction->state->tables;
	const uint32_t count = fl_round_count(tables);
	bool has_work = false;

	compaction->is_whole = fl_alloc(count, sizeof(bool));
	if (count <= keep)
		return false;
	compaction->cut =
		keep ? fl_round_at(tables, count - keep)->from : compaction->state->log.end;
	keep_needed_rounds(compaction, time);
	for (uint32_t place = 0; place < count; place++) {
		const struct fl_round_row *row = fl_round_at(tables, place);

		if (row->until > compaction->cut.offset)
			keep_whole(compaction, row);
		has_work |= !compaction->is_whole[place] && !row->is_compacted;
	}
	return has_work;
}

static enum fl_code add_entry(struct compaction *compaction, const char *kind, uint64_t entry,
			      struct fl_error *err)
{
	struct fl_record record;

	fl_entry_load(&compaction->before, entry, &record);
	if (!record.count)
		return FL_OK;
	fl_put(&compaction->lines, "@", kind);
	fl_put_record(&compaction->lines, &record);
	fl_put_end(&compaction->lines);
	return fl_rewrite_add(&compaction->rewrite, &compaction->lines, err);
}

/* A removed client keeps its place, since draws depend on the order of registration. */
static enum fl_code add_registry(struct compaction *compaction, struct fl_error *err)
{
	struct fl_tables *before = &compaction->before;

	for (uint32_t i = 0; i < fl_client_end(before); i++) {
		FL_TRY(add_entry(compaction, "client", fl_client_entry(before, i), err));
		if (fl_client_flags(before, i) & FL_CLIENT_REMOVED) {
			fl_put(&compaction->lines, "@", "remove");
			fl_put(&compaction->lines, "id", fl_client_id(before, i));
			fl_put_end(&compaction->lines);
		}
	}
	FL_TRY(add_entry(compaction, "set", fl_totals(before)->settings, err));
	for (uint32_t i = 0; i < fl_note_count(before); i++)
		if (!fl_is_history_note(fl_entry_get(before, fl_note_at(before, i), "name")))
			FL_TRY(add_entry(compaction, "note", fl_note_at(before, i), err));
	return fl_rewrite_add(&compaction->rewrite, &compaction->lines, err);
}

/* The round's fields, with its totals counted as fl-status counts them. */
static enum fl_code put_whole_summary(struct compaction *compaction, const struct fl_round_row *row,
				      struct fl_buffer *line, struct fl_error *err)
{
	struct fl_round round;
	struct fl_record record;

	fl_entry_load(&compaction->before, row->entry, &record);
	if (row->is_compacted) {
		fl_put_record(line, &record);
		return FL_OK;
	}
	FL_TRY(fl_round_load(&round, compaction->state, row->number, err));
	fl_round_put_with_metrics(line, &record, &round);
	fl_round_free(&round);
	return FL_OK;
}

static bool have_same_keys(const struct fl_record *a, const struct fl_record *b)
{
	for (size_t i = 0; i < a->count && a->count == b->count; i++)
		if (!fl_text_is(a->fields[i].key, b->fields[i].key))
			return false;
	return a->count == b->count;
}

/* Most of a summary is as in the one before, and leaving that out halves it. */
static enum fl_code add_summary(struct compaction *compaction, const struct fl_round_row *row,
				struct fl_error *err)
{
	struct fl_buffer *lines = &compaction->lines, text = { 0 };
	struct fl_record *last = &compaction->last, record;

	FL_TRY(put_whole_summary(compaction, row, &text, err));
	if (fl_record_parse(&record, text.data, FL_FIELDS_MAX, err) != FL_OK) {
		fl_buffer_free(&text);
		return fl_failure(err);
	}

	const bool is_brief = have_same_keys(&record, last);

	fl_put(lines, "@", "summary");
	for (size_t i = 0; i < record.count; i++)
		if (!is_brief || !fl_text_is(record.fields[i].value, last->fields[i].value))
			fl_put(lines, record.fields[i].key, record.fields[i].value);
	fl_put_given(lines, "same", is_brief ? "yes" : NULL);
	fl_put_end(lines);
	fl_buffer_free(&compaction->last_text);
	compaction->last_text = text;
	*last = record;
	return fl_rewrite_add(&compaction->rewrite, lines, err);
}

static enum fl_code copy_round_line(void *context, const struct fl_log_line *line,
				    struct fl_error *err)
{
	struct compaction *compaction = context;

	return fl_round_of_line(line) == compaction->round ?
		       fl_rewrite_keep(&compaction->rewrite, line, err) :
		       FL_OK;
}

static enum fl_code add_rounds(struct compaction *compaction, struct fl_error *err)
{
	for (uint32_t place = 0; place < fl_round_count(&compaction->before); place++) {
		const struct fl_round_row *row = fl_round_at(&compaction->before, place);

		compaction->round = row->number;
		if (!compaction->is_whole[place]) {
			FL_TRY(add_summary(compaction, row, err));
			continue;
		}
		compaction->last.count = 0;
		FL_TRY(fl_rewrite_end_batch(&compaction->rewrite, err));
		FL_TRY(fl_log_scan(&compaction->state->log, row->from, row->until, copy_round_line,
				   compaction, err));
		FL_TRY(fl_rewrite_end_batch(&compaction->rewrite, err));
	}
	return FL_OK;
}

static enum fl_code add_histories(struct compaction *compaction, struct fl_error *err)
{
	struct fl_tables *before = &compaction->before;
	uint32_t oldest_whole = UINT32_MAX;

	for (uint32_t place = 0; place < fl_round_count(before); place++)
		if (compaction->is_whole[place])
			oldest_whole = FL_MIN(oldest_whole, fl_round_at(before, place)->number);
	for (uint32_t i = 0; i < fl_client_end(before); i++) {
		const struct fl_history *history = fl_history_of(before, i);

		fl_history_put(&compaction->lines, fl_client_id(before, i), history,
			       history->last_reported >= oldest_whole);
		FL_TRY(fl_rewrite_add(&compaction->rewrite, &compaction->lines, err));
	}
	return fl_rewrite_end_batch(&compaction->rewrite, err);
}

/* Copy a note of a signed history. These notes must come after the rounds, since a run looks for a
 * round's receipts from where that round opens. */
static enum fl_code copy_signed_line(void *rewrite, const struct fl_log_line *line,
				     struct fl_error *err)
{
	static const char start[] = "@=note name=\"";

	return fl_text_starts(line->text, start) && fl_is_history_note(line->text + strlen(start)) ?
		       fl_rewrite_keep(rewrite, line, err) :
		       FL_OK;
}

static enum fl_code compact(struct compaction *compaction, uint32_t keep, double time,
			    struct fl_error *err)
{
	struct fl_state *state = compaction->state;

	FL_TRY(fl_rewrite_open(&compaction->rewrite, state, NULL, err));
	if (!choose_rounds(compaction, keep, time))
		return FL_OK;
	compaction->rewrite.log.is_compacted = true;
	FL_TRY(fl_replay_until(&compaction->before, &state->log, compaction->cut.offset, err));
	FL_TRY(add_registry(compaction, err));
	FL_TRY(add_rounds(compaction, err));
	FL_TRY(fl_log_scan(&state->log, (struct fl_mark){ 0 }, compaction->cut.offset,
			   copy_signed_line, &compaction->rewrite, err));
	FL_TRY(add_histories(compaction, err));
	FL_TRY(fl_log_scan(&state->log, compaction->cut, state->log.end.offset, fl_rewrite_keep,
			   &compaction->rewrite, err));
	FL_TRY(fl_tables_check(&state->tables, &state->log, err));
	return fl_rewrite_commit(&compaction->rewrite, err);
}

enum fl_code fl_state_compact(struct fl_state *state, uint32_t keep, double time,
			      struct fl_error *err)
{
	struct compaction compaction = { state };

	FL_TRY(fl_state_begin(state, FL_STATE_WRITE, err));

	const enum fl_code code = compact(&compaction, keep, time, err);

	fl_rewrite_close(&compaction.rewrite);
	fl_state_abort(state);
	fl_tables_free(&compaction.before);
	fl_buffer_free(&compaction.lines);
	fl_buffer_free(&compaction.last_text);
	free(compaction.is_whole);
	return code;
}
