#include "flow/coordinator/new_model.h"

#include <stdlib.h>

#include "base/memory.h"
#include "flow/coordinator/best.h"
#include "flow/coordinator/checkpoint.h"
#include "flow/coordinator/hooks/steering.h"
#include "flow/coordinator/outputs.h"
#include "flow/coordinator/privacy/private_reduce.h"
#include "flow/coordinator/redo.h"
#include "flow/coordinator/signing/entries.h"
#include "flow/coordinator/task_batch.h"
#include "flow/task/kept.h"
#include "flow/task/models.h"

static enum fl_code reduce_here(struct fl_run *run, const struct fl_task *task,
				struct fl_turn *turn, struct fl_error *err)
{
	const bool has_moments = run->plan->recipe.optimizer;
	const bool is_private = run->ledger || run->plan->is_secure;
	const uint32_t done = run->record.done;
	char *before = has_moments && done ? fl_moments_path(&run->store, done) : NULL;
	char *after = has_moments ? fl_moments_path(&run->store, done + 1) : NULL;
	const struct fl_task_reduction job = { &run->store,
					       task,
					       before,
					       after,
					       run->observer,
					       &run->warned,
					       .reduce =
						       is_private ? fl_run_reduce_privately : NULL,
					       .context = run };
	const enum fl_code code = fl_reduce_updates(&job, &turn->model, err);

	turn->outcome = FL_REPORT_OK;
	free(before);
	free(after);
	if (code == FL_OK)
		return FL_OK;
	FL_TRY(fl_run_check_inputs(run, task));
	if (code == FL_EDATA && run->plan->is_secure)
		return fl_fail(
			err, code,
			"round %u: %s; the same command asks for the shares again, but training the round again takes a new --run",
			run->view.round, err->message);
	if (is_private || (code != FL_EDATA && code != FL_EUSAGE && code != FL_ELATER))
		return fl_fail_at(err, "round %u", run->view.round);
	FL_TRY(fl_run_lose_all(run, err->message));
	return fl_fail(err, code, "round %u: %s; the same command trains the round again",
		       run->view.round, err->message);
}

/* Note that an aggregator failed. The next one works under a new term. */
static enum fl_code note_takeover(struct fl_run *run, const struct fl_turn *failed,
				  struct fl_error *err)
{
	struct fl_buffer fields = { 0 };

	FL_TRY(fl_state_begin(run->state, FL_STATE_WRITE, err));
	fl_put_u64(&fields, "round", run->view.round);
	fl_put(&fields, "id", failed->site);
	fl_put(&fields, "status", "failed");
	fl_put_u64(&fields, "term", run->view.term);
	fl_put(&fields, "reason", failed->reason);
	run->view.term = ++run->record.term;
	run->view.takeovers = ++run->record.takeovers;

	const enum fl_code code =
		fl_run_note(run->state, "aggregator", run->plan->name, &fields, err);

	fl_buffer_free(&fields);
	return fl_run_commit(run, code, err);
}

enum fl_code fl_step_reduce(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	struct fl_turn *turn = &run->view.turns[run->view.count];

	if (run->plan->hooks[FL_HOOK_REDUCE]) {
		FL_TRY(fl_steer_reduce(run, step->task, &turn->model, err));
		turn->outcome = FL_REPORT_OK;
		return FL_OK;
	}
	if (!step->task->site)
		return reduce_here(run, step->task, turn, err);
	free(turn->site);
	turn->site = fl_strdup(step->task->site);
	fl_set_id(run->record.aggregator, turn->site);
	FL_TRY(fl_run_save(run, err));
	FL_TRY(fl_run_one_task(run, step->task, fl_run_latest_deadline(run), err));
	fl_set_id(run->record.aggregator, NULL);
	return turn->outcome == FL_REPORT_OK ? FL_OK : note_takeover(run, turn, err);
}

/* Remove the kept states of local tasks that finished but did not count, as when they were late. In
 * an asynchronous run, async/flight.c does this. */
static enum fl_code discard_unused_states(const struct fl_run *run, struct fl_error *err)
{
	const struct fl_run_view *view = &run->view;
	struct fl_task task = {
		{ view->round }, FL_TRAIN, .run = run->plan->name, .token = run->record.token
	};

	for (size_t i = 0;
	     i < view->count && !fl_plan_is_remote(run->plan) && !view->is_asynchronous; i++) {
		task.site = view->turns[i].site;
		if (view->turns[i].outcome != FL_REPORT_OK)
			FL_TRY(fl_kept_discard(run->context.folder, &task, run->store.flags, err));
	}
	return FL_OK;
}

/* Trainers measure the model that they are given, and --after measures the new one. */
static enum fl_code advance_record(struct fl_run *run, const struct fl_task_input *model,
				   struct fl_error *err)
{
	struct fl_run_record *record = &run->record;
	const bool is_global = fl_plan_has_global_metric(run->plan);
	struct fl_buffer scores = { 0 };

	if (run->plan->hooks[FL_HOOK_AFTER])
		FL_TRY(fl_steer_after(run, &model->model, &scores, err));
	if (run->plan->best && !is_global)
		fl_run_judge(run, fl_run_mean_metric(run, &run->view));
	fl_set_id(record->previous, model->maker);
	fl_record_model(&record->model, model);
	record->takeovers = 0;
	record->clip = run->next_clip;
	record->done++;
	if (is_global)
		fl_run_judge(run, fl_figure_as_shown(scores.data, run->plan->metric));
	if (record->done >= run->plan->rounds)
		record->ended = FL_NO_EARLY_END;
	fl_buffer_free(&scores);
	return FL_OK;
}

enum fl_code fl_step_publish(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	if (run->plan->out)
		FL_TRY(fl_run_fetch(run, &step->model, err));
	if (run->plan->keeps_updates)
		FL_TRY(fl_run_keep_updates(run, err));
	FL_TRY(fl_store_sync(&run->store, err));
	FL_TRY(discard_unused_states(run, err));
	FL_TRY(advance_record(run, &step->model, err));
	FL_TRY(fl_entries_add(run, err));
	run->traffic_before = run->traffic;
	fl_steer_reset(run);
	fl_model_copy_remove(&run->hook_model);
	run->redo = (struct fl_redo){ 0 };
	FL_TRY(fl_run_save_round(run, err));
	run->view.round = 0;
	return FL_OK;
}
