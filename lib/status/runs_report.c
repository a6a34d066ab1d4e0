#include "status/runs_report.h"

#include <stdlib.h>

#include "base/memory.h"
#include "flow/workflow/workflow.h"
#include "state/notes.h"
#include "status/run_records.h"

#define SITES_SHOWN 20

/* Load the run's round that is under way, or else its last one. */
static enum fl_code load_latest(struct fl_round *round, uint32_t *number, struct fl_state *state,
				const char *run, struct fl_error *err)
{
	const struct fl_round_row *row = fl_run_round_find(&state->tables, run, *number + 1);

	if (row)
		++*number;
	else
		row = fl_run_round_find(&state->tables, run, *number);
	return fl_round_load(round, state, row ? row->number : 0, err);
}

static void put_status(struct fl_buffer *text, const struct fl_run_record *progress,
		       const struct fl_round *round, struct fl_state *state, const char *run)
{
	const char *ended = fl_entry_get(&state->tables,
					 fl_note_about(&state->tables, "progress", run), "ended");
	pid_t pid;

	switch (fl_run_status_of(state, run, &pid)) {
	case FL_RUN_COMPLETE:
		fl_buffer_add_text(text, "complete");
		if (ended)
			fl_buffer_printf(text, "; stopped early by --%s", ended);
		return;
	case FL_RUN_STOPPED:
		fl_buffer_printf(text, "stopped: %s", progress->stopped);
		return;
	case FL_RUN_INTERRUPTED:
		fl_buffer_add_text(text, "interrupted; the same command goes on");
		return;
	case FL_RUN_RUNNING:
		break;
	}
	fl_buffer_add_text(text, "running");
	if (pid)
		fl_buffer_printf(text, " as process %d", pid);
	if (*progress->aggregator) {
		fl_buffer_printf(text, "; waiting for %s to reduce", progress->aggregator);
	} else if (!round->is_closed && fl_round_tally(round).outcomes[FL_NO_REPORT]) {
		fl_buffer_add_text(text, "; waiting for ");
		fl_round_put_names(text, round, FL_NO_REPORT);
	}
}

static void put_member(struct fl_buffer *text, const struct fl_member *member, uint32_t round)
{
	char *report = fl_strdup(member->report ? member->report : "");
	struct fl_record record;
	struct fl_error unused;
	const char *reason = fl_record_parse(&record, report, FL_FIELDS_MAX, &unused) == FL_OK ?
				     fl_record_get(&record, "reason") :
				     NULL;

	fl_text_make_printable(reason ? (char *)reason : report);
	fl_buffer_printf(text, "  %-7s round %u: %s%s%s\n", member->id, round,
			 member->outcome ? fl_outcome_names[member->outcome] : "no report yet",
			 reason ? ": " : "", reason ? reason : "");
	free(report);
}

/* List the members with problems first. Once the run is complete, list only those. */
static void put_members(struct fl_buffer *text, const struct fl_round *round, uint32_t number,
			bool is_complete)
{
	static const enum fl_outcome order[] = { FL_REPORT_FAILED, FL_NO_REPORT, FL_REPORT_LATE,
						 FL_REPORT_OK };
	size_t shown = 0;

	for (size_t k = 0; k < FL_COUNT(order) - is_complete; k++)
		for (size_t i = 0; i < round->count; i++)
			if (round->members[i].outcome == order[k] && shown++ < SITES_SHOWN)
				put_member(text, &round->members[i], number);
	if (shown > SITES_SHOWN)
		fl_buffer_printf(text, "  and %zu more\n", shown - SITES_SHOWN);
}

static void put_takeover(struct fl_buffer *text, struct fl_tables *tables, const char *run)
{
	const uint64_t entry = fl_note_about(tables, "aggregator", run);
	const char *id = fl_entry_get(tables, entry, "id");
	const char *reason = fl_entry_get(tables, entry, "reason");

	if (id && reason)
		fl_buffer_printf(text, "  %-7s round %.0f: failed to reduce: %s\n", id,
				 fl_entry_real(tables, entry, "round"), reason);
}

static enum fl_code put_run(struct fl_buffer *text, struct fl_state *state, uint64_t entry,
			    const char *run, struct fl_error *err)
{
	const struct fl_workflow *workflow =
		fl_workflow_named(fl_entry_get(&state->tables, entry, "workflow"));
	const char *metric = fl_entry_get(&state->tables, entry, "metric");
	struct fl_run_record progress;
	struct fl_round round;

	fl_run_record_load(&progress, &state->tables, run);

	uint32_t number = progress.done;

	FL_TRY(load_latest(&round, &number, state, run, err));
	fl_buffer_printf(text, "run       %s: %u of %u %s, ", run, progress.done, progress.rounds,
			 workflow ? workflow->unit : "rounds");
	if (*progress.best.label.text)
		fl_buffer_printf(text, "best %s %.4g after round %u, ", metric ? metric : "metric",
				 progress.best_metric, progress.best_round);
	if (progress.handout)
		fl_buffer_add_text(text,
				   "as last recorded; the sites carry it, and its fl-run is ");
	put_status(text, &progress, &round, state, run);
	fl_put_end(text);
	put_members(text, &round, number, progress.is_complete);
	put_takeover(text, &state->tables, run);
	fl_round_free(&round);
	return FL_OK;
}

static void put_last_word(struct fl_buffer *text, struct fl_tables *tables, uint64_t entry,
			  const char *site)
{
	struct fl_record word;

	fl_entry_load(tables, entry, &word);
	fl_record_remove(&word, "name");
	fl_buffer_printf(text, "site      %s:", site);
	fl_put_record(text, &word);
	fl_put_end(text);
}

enum fl_code fl_runs_put(struct fl_buffer *text, struct fl_state *state, const char *run,
			 struct fl_error *err)
{
	struct fl_tables *tables = &state->tables;
	size_t sites = 0;
	const char *name;

	for (uint32_t i = 0; i < fl_note_count(tables); i++)
		if ((name = fl_run_wanted_at(tables, i, run)))
			FL_TRY(put_run(text, state, fl_note_at(tables, i), name, err));
	for (uint32_t i = 0; i < fl_note_count(tables); i++) {
		const uint64_t note = fl_note_at(tables, i);

		if ((name = fl_note_subject(fl_entry_get(tables, note, "name"), "site")) &&
		    (!run || fl_text_is(fl_entry_get(tables, note, "run"), run)) &&
		    sites++ < SITES_SHOWN)
			put_last_word(text, tables, note, name);
	}
	if (sites > SITES_SHOWN)
		fl_buffer_printf(text, "          and %zu more\n", sites - SITES_SHOWN);
	return FL_OK;
}
