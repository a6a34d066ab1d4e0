#include "flow/coordinator/run.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "flow/coordinator/lock.h"
#include "flow/runner/attempt.h"
#include "state/entry.h"

#define BACKUP_PATIENCE 3600.0

bool fl_run_has_next_round(const struct fl_run *run)
{
	return fl_run_round_find(&run->state->tables, run->plan->name, run->record.done + 1);
}

const char *fl_run_round_get(const struct fl_run *run, const char *key)
{
	const struct fl_round_row *row = fl_round_find(&run->state->tables, run->state_round);

	return row ? fl_entry_get(&run->state->tables, row->entry, key) : NULL;
}

double fl_run_task_time(const struct fl_run *run)
{
	const char *text = fl_run_round_get(run, "task_time");

	return text ? fmax(fl_stored_real(text), 0) : 0;
}

enum fl_code fl_run_check_stop(const struct fl_run *run, struct fl_error *err)
{
	if (!fl_is_readable(run->context.stop))
		return FL_OK;
	return fl_fail(err, FL_ELATER, "run %s: stopped by a signal; %s", run->plan->name,
		       run->record.handout ?
			       "its sites go on, unless the command is repeated with --abort" :
			       "the same command goes on");
}

double fl_run_latest_deadline(const struct fl_run *run)
{
	const double limit = run->plan->time_limit ? run->plan->time_limit : FL_DEFAULT_TIME_LIMIT;

	if (!fl_plan_is_remote(run->plan))
		return INFINITY; /* A local trainer is always ended by its time limit. */
	return run->runner->now(run->runner) + FL_TRAINER_TRIES * limit + FL_DEFAULT_TIME_LIMIT;
}

double fl_run_deadline(const struct fl_run *run)
{
	const struct fl_close_options *close = &run->plan->close;

	return close->has_deadline ? run->runner->now(run->runner) + close->deadline :
				     fl_run_latest_deadline(run);
}

double fl_run_time(const struct fl_run *run)
{
	return run->runner->is_virtual ? run->runner->now(run->runner) : fl_wall_clock();
}

enum fl_code fl_run_commit(struct fl_run *run, enum fl_code code, struct fl_error *err)
{
	if (run->runner->is_virtual)
		run->record.clock = fl_run_time(run);
	if (code == FL_OK && run->round_lines.size)
		code = fl_state_add(run->state, run->round_lines.data, run->round_lines.size, err);
	fl_buffer_resize(&run->round_lines, 0);
	if (code == FL_OK && !run->record.is_complete)
		code = fl_run_record_store(&run->record, run->state, run->plan->name, err);
	return fl_state_end(run->state, code, err);
}

enum fl_code fl_run_save(struct fl_run *run, struct fl_error *err)
{
	FL_TRY(fl_state_begin(run->state, FL_STATE_WRITE, err));
	return fl_run_commit(run, FL_OK, err);
}

enum fl_code fl_run_await_backup(const struct fl_run *run, struct fl_error *err)
{
	const double deadline = fl_monotonic() + BACKUP_PATIENCE;

	while (fl_backup_is_locked(run->lock)) {
		fl_progress(run->observer, "waiting for a backup", run->record.done,
			    run->record.rounds);
		FL_TRY(fl_run_check_stop(run, err));
		if (fl_monotonic() >= deadline)
			return fl_fail(err, FL_ELATER,
				       "run %s: fl-state backup has held it for an hour",
				       run->plan->name);
		fl_sleep(0.02);
	}
	return FL_OK;
}

static enum fl_code prune(struct fl_run *run, bool tells_runner, struct fl_error *err)
{
	struct fl_labels kept = { 0 };

	fl_labels_add(&kept, &run->record.model.label);
	fl_labels_add(&kept, &run->record.best.label);
	for (size_t i = 0; i < run->flight.view.count; i++)
		if (run->flight.slots[i].task)
			fl_labels_add(&kept, &run->flight.slots[i].task->inputs[0].model);

	enum fl_code code = tells_runner ? run->runner->retain(run->runner, &kept, err) : FL_OK;

	if (code == FL_OK)
		code = fl_store_prune(&run->store, kept.items, kept.count, err);
	free(kept.items);
	return code;
}

enum fl_code fl_run_prune_store(struct fl_run *run, struct fl_error *err)
{
	return prune(run, false, err);
}

enum fl_code fl_run_prune(struct fl_run *run, struct fl_error *err)
{
	FL_TRY(fl_run_await_backup(run, err));
	return prune(run, run->runner->retain, err);
}

enum fl_code fl_run_begin_term(struct fl_run *run, struct fl_run_view *view, struct fl_error *err)
{
	if (!run->record.is_complete)
		fl_run_record_next_term(&run->record);
	view->token = run->record.token;
	view->term = run->record.term;
	view->rounds = run->record.rounds;
	return fl_run_save(run, err);
}
