#include "status/run_records.h"

#include <stdlib.h>

#include "flow/coordinator/lock.h"
#include "rounds/round_list.h"
#include "state/notes.h"

const char fl_run_keys[] = "state run workflow venue status done rounds clock ended metric best "
			   "best_metric best_round folder pid reason";

enum fl_code fl_run_check_known(struct fl_state *state, const char *run, struct fl_error *err)
{
	if (!run || fl_note_about(&state->tables, "run", run))
		return FL_OK;
	return fl_fail(err, FL_ENOINPUT, "%s: there is no run %s", state->log.path, run);
}

const char *fl_run_wanted_at(struct fl_tables *tables, uint32_t place, const char *wanted)
{
	const char *run = fl_run_of_note(tables, place);

	return !wanted || fl_text_is(run, wanted) ? run : NULL;
}

/* What the run's note says, which is the truth unless the run holds its lock. */
static enum fl_run_status noted_status(struct fl_tables *tables, const char *run)
{
	const uint64_t progress = fl_note_about(tables, "progress", run);

	return fl_entry_get(tables, progress, "complete") ? FL_RUN_COMPLETE :
	       fl_entry_get(tables, progress, "stopped")  ? FL_RUN_STOPPED :
							    FL_RUN_INTERRUPTED;
}

static bool has_ended_since(const struct fl_state *state, const char *run)
{
	struct fl_state *now = fl_state_new(state->log.path, 0);
	struct fl_error unused;
	const bool has_ended = fl_state_begin(now, FL_STATE_READ, &unused) == FL_OK &&
			       noted_status(&now->tables, run) != FL_RUN_INTERRUPTED;

	fl_state_free(now);
	return has_ended;
}

/* A run that ended after the snapshot has no lock either, and must not pass for interrupted. */
enum fl_run_status fl_run_status_of(struct fl_state *state, const char *run, pid_t *pid)
{
	const enum fl_run_status noted = noted_status(&state->tables, run);

	if (fl_run_is_locked(state->log.path, run, pid) ||
	    (noted == FL_RUN_INTERRUPTED && has_ended_since(state, run)))
		return FL_RUN_RUNNING;
	return noted;
}

void fl_run_put_fields(struct fl_buffer *line, struct fl_state *state, const char *run)
{
	static const char *const names[] = { "running", "complete", "stopped", "interrupted" };
	struct fl_tables *tables = &state->tables;
	const uint64_t fixed = fl_note_about(tables, "run", run);
	const uint64_t progress = fl_note_about(tables, "progress", run);
	const char *best = fl_entry_get(tables, fixed, "best");
	const struct fl_round_list rounds = fl_round_list_of(tables, run);
	pid_t pid;

	fl_put(line, "run", run);
	fl_put_given(line, "workflow", fl_entry_get(tables, fixed, "workflow"));
	fl_put_given(line, "venue", fl_entry_get(tables, fixed, "venue"));
	fl_put(line, "status", names[fl_run_status_of(state, run, &pid)]);
	fl_put_given(line, "done", fl_entry_get(tables, progress, "done"));
	fl_put_given(line, "rounds", fl_entry_get(tables, progress, "rounds"));
	if (rounds.count)
		fl_put_real(line, "clock", rounds.items[rounds.count - 1].clock);
	fl_put_given(line, "ended", fl_entry_get(tables, progress, "ended"));
	fl_put_given(line, "metric", fl_entry_get(tables, fixed, "metric"));
	fl_put_given(line, "best", fl_text_is(best, "none") ? NULL : best);
	fl_put_given(line, "best_metric", fl_entry_get(tables, progress, "best_metric"));
	fl_put_given(line, "best_round", fl_entry_get(tables, progress, "best_round"));
	fl_put_given(line, "folder", fl_run_folder_find(tables, run));
	if (pid)
		fl_put_u64(line, "pid", (uint64_t)pid);
	fl_put_given(line, "reason", fl_entry_get(tables, progress, "stopped"));
	free(rounds.items);
}

void fl_runs_put_lines(struct fl_buffer *lines, struct fl_state *state,
		       const struct fl_status_query *query)
{
	const char *run;

	for (uint32_t i = 0; i < fl_note_count(&state->tables); i++)
		if ((run = fl_run_wanted_at(&state->tables, i, query->run))) {
			fl_put_given(lines, "state", query->shows_state ? state->log.path : NULL);
			fl_run_put_fields(lines, state, run);
			fl_put_end(lines);
		}
}
