#include "flow/coordinator/task_batch.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "flow/coordinator/redo.h"
#include "flow/coordinator/signing/receipts.h"
#include "flow/runner/trainer_log.h"
#include "flow/task/boxes.h"
#include "flow/task/models.h"

#define RECORD_INTERVAL 0.05 /* The least number of seconds between two records of results. */

/* A wait for the results of a view's tasks. */
struct batch {
	struct fl_run *run;
	struct fl_run_view *view;
	double deadline;
	fl_record_turns *record_turns; /* NULL if results are not recorded as they come. */
	size_t running_count, ok_count;
	bool is_late; /* The deadline has passed. */
	bool has_news; /* A result has come since the last record. */
	double next_record; /* On fl_monotonic. */
};

/* A local runner has checked its own updates. One from a site is checked here, once it is ours. */
static enum fl_code check_model(const struct fl_run *run, const struct fl_task *task,
				const struct fl_result *result, struct fl_error *err)
{
	const struct fl_label *model = &result->model;
	struct fl_label found;

	if (task->message)
		return fl_box_check(&run->store, task, run->ledger != NULL, model, err);
	FL_TRY(fl_result_check_format(result, task, err));
	if (!fl_plan_is_remote(run->plan) || task->audience != FL_FOR_COORDINATOR)
		return FL_OK;

	char *path = fl_store_path(&run->store, model);
	const enum fl_code code = fl_update_check(&run->store, task, path, model, &found, err);

	free(path);
	/* A linked update is unread so far, so the fault may be the disk's, not the site's. */
	if (code != FL_OK || fl_label_checksum(&found) != fl_label_checksum(model))
		FL_TRY(fl_store_check(&run->store, model, err));
	return code;
}

static enum fl_code accept_result(struct fl_run *run, const struct fl_task *task,
				  const struct fl_result *result, struct fl_turn *turn,
				  struct fl_error *err)
{
	if (result->ending != FL_DONE)
		return fl_fail(err, FL_EDATA, "%s", result->reason);
	if (task->action == FL_AGREE)
		return fl_transcript_accept(&run->transcript,
					    fl_mask_plan_find(&run->transcript.plan, task->site),
					    result->letter, err);
	if (fl_task_makes_model(task))
		FL_TRY(check_model(run, task, result, err));
	FL_TRY(fl_turn_accept(turn, result, err));
	return fl_receipt_accept(run, task, result, turn, err);
}

/* A receipt is checked against its base and its update, unless that is for a swarm and is not to be
 * kept. */
static enum fl_code fetch_for_receipt(struct fl_run *run, const struct fl_task *task,
				      const struct fl_result *result, struct fl_error *err)
{
	if (!run->plan->signs || task->action != FL_TRAIN || !*result->model.text ||
	    (task->audience == FL_FOR_AGGREGATORS && !run->plan->keeps_updates))
		return FL_OK;
	FL_TRY(fl_run_fetch(run, &task->inputs[0], err));
	return fl_run_fetch(run, &(struct fl_task_input){ result->model, task->site }, err);
}

static void warn_of_failure(const struct fl_run *run, const struct fl_task *task,
			    const char *reason, char *log)
{
	const bool is_letter = task->action == FL_AGREE;
	char *place = fl_format("round %u: %s failed to %s%s", task->name.round, task->site,
				is_letter ? "send its " : "",
				is_letter ? fl_secure_letter_names[task->secure_step] :
					    fl_action_names[task->action]);

	fl_warn_of_failure(run->observer, place, reason,
			   fl_plan_is_remote(run->plan) ? NULL : run->context.folder, task->site);
	for (unsigned i = 0; i < FL_SHARED_LINES_MAX && log && *log; i++)
		fl_warn(run->observer, "round %u: %s's log: %s", task->name.round, task->site,
			strsep(&log, "\n"));
	free(place);
}

static bool is_training_round(const struct batch *batch)
{
	return (batch->view == &batch->run->view || batch->view->is_asynchronous) &&
	       batch->run->state_round;
}

/* FL_NO if a task failed because a model was lost, which is not its client's fault. */
static enum fl_code check_for_loss(const struct batch *batch, const struct fl_task *task,
				   const struct fl_result *result, const char *why)
{
	struct fl_run *run = batch->run;

	if (!is_training_round(batch))
		return FL_OK;
	if (*result->lost.text)
		return fl_run_lose(run, &result->lost, why);
	if (fl_plan_is_remote(run->plan) && task->audience != FL_FOR_COORDINATOR)
		return FL_OK;
	if (*result->model.text && !fl_store_has(&run->store, &result->model))
		return fl_run_lose(run, &result->model, why);
	return fl_run_check_inputs(run, task);
}

static enum fl_code take_result(struct batch *batch, const struct fl_result *result,
				struct fl_error *err)
{
	struct fl_turn *turn = fl_run_view_turn(batch->view, result->name);
	struct fl_task *task = turn->task;
	struct fl_error why;

	if (!task || !fl_same_task(task->name, result->name))
		return FL_OK;
	FL_TRY(fetch_for_receipt(batch->run, task, result, err));

	const bool is_ok = accept_result(batch->run, task, result, turn, &why) == FL_OK;

	if (!is_ok)
		FL_TRY(check_for_loss(batch, task, result, why.message));
	/* A fault of this machine stops the run. If the client were blamed, a round with a quorum
	 * would close without it, and our own disk would have changed the model. */
	if (!is_ok && (result->is_our_fault || why.code == FL_EIO))
		return fl_fail(err, FL_EIO, "%s", why.message);
	turn->task = NULL;
	batch->running_count--;
	batch->has_news = turn->is_unrecorded = true;
	turn->is_silent = result->ending == FL_SILENT;
	turn->is_refused = result->is_refused;
	if (is_ok) {
		batch->run->record.has_kept |= result->has_kept && is_training_round(batch);
		turn->outcome = FL_REPORT_OK;
		batch->ok_count++;
	} else {
		fl_turn_fail(turn, why.message);
		/* Simulated clients drop out all the time, so that gets no warning. */
		if (!turn->is_silent || !batch->run->runner->is_virtual)
			warn_of_failure(batch->run, task, why.message, result->log);
	}
	if (result->is_in_doubt && fl_plan_is_remote(batch->run->plan))
		fl_warn(batch->run->observer,
			"round %u: %s: another line of the trainer's output disagrees with its report's samples or weight; fl-site there names the line",
			task->name.round, task->site);
	fl_task_free(task);
	return FL_OK;
}

/* The next record waits ten times as long as this one took, so that recording takes a tenth of the
 * run's time at most. */
static enum fl_code record(struct batch *batch, struct fl_error *err)
{
	const double began = fl_monotonic();

	FL_TRY(batch->record_turns(batch->run, err));
	batch->has_news = false;
	batch->next_record = began + RECORD_INTERVAL + 10 * (fl_monotonic() - began);
	return FL_OK;
}

/* A simulated round is recorded whole, since one that was resumed in its middle would differ. */
static bool has_to_record(const struct batch *batch)
{
	return batch->has_news && batch->record_turns && !batch->run->runner->is_virtual;
}

static void show_progress(const struct batch *batch)
{
	const struct fl_run *run = batch->run;
	const struct fl_run_record *record = &run->record;
	const bool is_buffer = batch->view->is_asynchronous;
	char text[80];

	snprintf(text, sizeof(text), "round %u of %u: %zu of %zu done",
		 is_buffer ? run->view.round : batch->view->round, record->rounds,
		 is_buffer ? fl_run_view_count(&run->view, FL_REPORT_OK) : batch->ok_count,
		 is_buffer ? run->plan->buffer : batch->view->count);
	fl_progress(batch->run->observer, text, record->done, record->rounds);
}

static void count_turns(struct batch *batch)
{
	batch->running_count = 0;
	for (size_t i = 0; i <= batch->view->count; i++)
		batch->running_count += batch->view->turns[i].task != NULL;
	batch->ok_count = fl_run_view_count(batch->view, FL_REPORT_OK);
}

/* This comes before each wait, so that a removed client's task does not start. */
static enum fl_code look_for_removals(struct batch *batch, struct fl_error *err)
{
	const uint64_t before = batch->run->redo.registry;

	if (!is_training_round(batch) || batch->view->is_closed)
		return FL_OK;
	FL_TRY(fl_run_withdraw_removed(batch->run, false, err));
	if (batch->run->redo.registry != before)
		count_turns(batch);
	return FL_OK;
}

/* Take one result, or wait a moment for one. */
static enum fl_code await_result(struct batch *batch, struct fl_error *err)
{
	struct fl_runner *runner = batch->run->runner;
	const double deadline = batch->deadline;
	const double pause = runner->is_virtual	  ? deadline :
			     has_to_record(batch) ? batch->next_record :
						    fl_monotonic() + 1;
	struct fl_result result = { 0 };

	show_progress(batch);

	enum fl_code code = runner->next(runner, fmin(pause, deadline), &result, err);

	batch->is_late = code == FL_NO && runner->now(runner) >= deadline;
	if (code == FL_OK)
		code = take_result(batch, &result, err);
	else if (code == FL_NO)
		code = FL_OK;
	fl_result_free(&result);
	FL_TRY(code);
	FL_TRY(fl_run_check_stop(batch->run, err));
	if (has_to_record(batch) && batch->running_count && fl_monotonic() >= batch->next_record)
		FL_TRY(record(batch, err));
	return FL_OK;
}

/* The last results are left for a later step to record, unless the wait fails. */
static enum fl_code await_results(struct batch batch, size_t enough, struct fl_error *err)
{
	enum fl_code code;
	struct fl_error second;

	count_turns(&batch);
	batch.next_record = fl_monotonic() + RECORD_INTERVAL;
	batch.run->runner->cut_off = batch.deadline;
	while ((code = look_for_removals(&batch, err)) == FL_OK && batch.running_count &&
	       batch.ok_count < enough && !batch.is_late &&
	       (code = await_result(&batch, err)) == FL_OK)
		continue;
	batch.run->runner->cut_off = 0;
	if (code == FL_OK || code == FL_NO)
		return code;
	if (has_to_record(&batch) && record(&batch, &second) != FL_OK && second.code != code)
		fl_warn(batch.run->observer, "%s", second.message);
	return code;
}

enum fl_code fl_run_await_one(struct fl_run *run, struct fl_run_view *view, double deadline,
			      struct fl_error *err)
{
	return await_result(&(struct batch){ run, view, deadline, .running_count = 1 }, err);
}

enum fl_code fl_run_submit(struct fl_run *run, struct fl_run_view *view, struct fl_task *task,
			   struct fl_error *err)
{
	fl_run_view_turn(view, task->name)->task = task;
	return run->runner->submit(run->runner, task, err);
}

static void cancel(struct fl_run *run, struct fl_run_view *view)
{
	run->runner->cancel(run->runner, NULL);
	for (size_t i = 0; i <= view->count; i++) {
		view->is_cut_short |= view->turns[i].task != NULL;
		fl_task_free(view->turns[i].task);
		view->turns[i].task = NULL;
	}
}

enum fl_code fl_step_submit(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	struct fl_task *task = step->task;

	step->task = NULL;
	run->view.turns[task->name.step].place = step->place;
	return fl_run_submit(run, &run->view, task, err);
}

enum fl_code fl_step_wait(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	return await_results((struct batch){ run, &run->view, step->deadline, run->record_turns },
			     step->count, err);
}

enum fl_code fl_step_cancel(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	cancel(run, &run->view);
	if (run->view.is_asynchronous)
		cancel(run, &run->flight.view);
	return FL_OK;
}

enum fl_code fl_step_record(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	return fl_run_view_has_news(&run->view) ? run->record_turns(run, err) : FL_OK;
}

void fl_turns_fail_missing(struct fl_turn *first, const struct fl_turn *end)
{
	for (struct fl_turn *turn = first; turn < end; turn++)
		if (turn->outcome == FL_NO_REPORT)
			fl_turn_fail(turn, FL_MISSED_DEADLINE);
}

enum fl_code fl_run_one_task(struct fl_run *run, const struct fl_task *task, double deadline,
			     struct fl_error *err)
{
	struct fl_turn *turn = &run->view.turns[task->name.step];

	turn->outcome = FL_NO_REPORT;
	FL_TRY(fl_run_submit(run, &run->view, fl_task_copy(task), err));
	FL_TRY(await_results((struct batch){ run, &run->view, deadline }, SIZE_MAX, err));
	cancel(run, &run->view);
	fl_turns_fail_missing(turn, turn + 1);
	return FL_OK;
}

enum fl_code fl_run_collect(struct fl_run *run, struct fl_run_view *view, double deadline,
			    fl_record_turns *record_turns, size_t enough, struct fl_error *err)
{
	FL_TRY(await_results((struct batch){ run, view, deadline, record_turns }, enough, err));
	cancel(run, view);
	fl_turns_fail_missing(view->turns, view->turns + view->count);
	return FL_OK;
}

enum fl_code fl_run_outside_round(struct fl_run *run, struct fl_run_view *view, struct fl_task task,
				  struct fl_error *err)
{
	/* A repeated delivery keeps its term. Any other task reopens a complete run. */
	run->record.is_complete &= task.action == FL_KEEP;
	FL_TRY(fl_run_begin_term(run, view, err));

	/* --deadline is meant for trainers, and says nothing of how long a delivery may take. */
	const double deadline =
		task.action == FL_KEEP ? fl_run_latest_deadline(run) : fl_run_deadline(run);

	for (size_t i = 0; i < view->count; i++)
		FL_TRY(fl_run_submit(run, view, fl_task_for_turn(run->plan, view, i, task), err));
	return fl_run_collect(run, view, deadline, NULL, SIZE_MAX, err);
}
