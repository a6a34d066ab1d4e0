#include "flow/coordinator/coordinator.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "flow/coordinator/as_trainer.h"
#include "flow/coordinator/async/buffer.h"
#include "flow/coordinator/async/flight.h"
#include "flow/coordinator/async/unattended.h"
#include "flow/coordinator/checkpoint.h"
#include "flow/coordinator/cohort.h"
#include "flow/coordinator/evaluation.h"
#include "flow/coordinator/lock.h"
#include "flow/coordinator/new_model.h"
#include "flow/coordinator/outputs.h"
#include "flow/coordinator/privacy/budget.h"
#include "flow/coordinator/privacy/secure.h"
#include "flow/coordinator/round.h"
#include "flow/coordinator/signing/entries.h"
#include "flow/coordinator/site_list.h"
#include "flow/coordinator/task_batch.h"
#include "flow/task/models.h"
#include "flow/workflow/unattended.h"
#include "flow/workflow/workflow.h"
#include "state/notes.h"

#define NEWCOMER_PATIENCE 30.0

struct coordinator {
	struct fl_run run; /* First, so that start() can find the rest. */
	const struct fl_coordinator_options *options;
	struct fl_surveys surveys;
	int out_lock;
	bool is_recorded; /* The state has the run, so how it ends is noted there. */
};

static enum fl_code lock_and_record(struct coordinator *self, const struct fl_label *first,
				    struct fl_error *err)
{
	struct fl_run *run = &self->run;
	const bool sync = !(run->store.flags & FL_OUTPUT_NO_SYNC);

	/* A new run of that name would make the server drop all that the sites have done. */
	if (run->plan->aborts && !fl_note_about(&run->state->tables, "run", run->plan->name))
		return fl_fail(err, FL_ENOINPUT, "%s: there is no run %s to abort",
			       run->state->log.path, run->plan->name);
	FL_TRY(fl_lock_run(run->state->log.path, run->plan->name, &run->lock, err));
	FL_TRY(fl_run_record_open(&run->record, run->state, run->plan, first, err));
	FL_TRY(fl_make_folders(run->store.folder, sync, err));
	FL_TRY(fl_lock_out(run->context.folder, &self->out_lock, err));
	FL_TRY(fl_settings_store(run->state, &run->plan->select.assignments, err));
	/* A folder without the run's model may be a mistake, and is recorded once it has that. */
	if (!run->record.done || !*run->record.model.label.text)
		FL_TRY(fl_run_folder_store(run->state, run->plan->name, run->context.folder, err));
	return fl_run_has_next_round(run) ? FL_OK : fl_run_register_sites(run, err);
}

/* Every --model is read before the state is touched, so that a bad one leaves no trace. */
static enum fl_code check_models(const struct fl_plan *plan, const char *first_path,
				 struct fl_label *first, const struct fl_observer *observer,
				 struct fl_error *err)
{
	struct fl_label label;

	for (size_t i = 0; i < plan->models.count; i++) {
		FL_TRY(fl_label_model(plan->models.items[i] == first_path ? first : &label,
				      plan->models.items[i], err));
		fl_warn_of_shard(plan->models.items[i], observer);
	}
	return first_path ? fl_first_model_check(first_path, &plan->recipe, err) : FL_OK;
}

static enum fl_code start(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	struct coordinator *self = (struct coordinator *)run;
	const struct fl_plan *plan = run->plan;
	const bool needs_registry = !fl_plan_is_remote(plan) && !plan->sites.count;
	struct fl_label first = { 0 };

	FL_TRY(fl_entries_load_kit(run, err));
	FL_TRY(check_models(plan, step->path, &first, run->observer, err));
	FL_TRY(fl_state_begin(run->state, needs_registry ? FL_STATE_WRITE : FL_STATE_CREATE, err));
	FL_TRY(fl_state_end(run->state, lock_and_record(self, &first, err), err));
	FL_TRY(fl_run_await_backup(run, err));
	if (step->path && !run->record.done)
		FL_TRY(fl_store_copy_in(&run->store, step->path, &run->record.model.label, err));
	self->is_recorded = true;
	run->context.token = run->record.token;
	run->context.clock = run->record.clock;
	FL_TRY(self->options->open_runner(self->options->context, &run->context, &run->runner,
					  err));
	run->runner->wake = self->options->stop;
	FL_TRY(fl_run_open_ledger(run, err));
	if (run->record.done || run->record.handout || plan->aborts)
		return FL_OK;
	/* A quorum is for sites that fail, not for one that was started a moment after the rest. */
	FL_TRY(fl_run_await_sites(run, &plan->sites, NEWCOMER_PATIENCE, err));
	return fl_run_await_sites(run, &plan->aggregators, NEWCOMER_PATIENCE, err);
}

static fl_perform *const perform[FL_STEP_KIND_COUNT] = {
	[FL_STEP_START] = start,
	[FL_STEP_SUBMIT] = fl_step_submit,
	[FL_STEP_WAIT] = fl_step_wait,
	[FL_STEP_CANCEL] = fl_step_cancel,
	[FL_STEP_RECORD] = fl_step_record,
	[FL_STEP_TAKE_TASK] = fl_step_take_task,
	[FL_STEP_FIND_MODEL] = fl_step_find_model,
	[FL_STEP_SELECT] = fl_step_select,
	[FL_STEP_CLOSE] = fl_step_close,
	[FL_STEP_REDUCE] = fl_step_reduce,
	[FL_STEP_PUBLISH] = fl_step_publish,
	[FL_STEP_HALT] = fl_step_halt,
	[FL_STEP_FINISH] = fl_step_finish,
	[FL_STEP_LOAD_FLIGHT] = fl_step_load_flight,
	[FL_STEP_OPEN_BUFFER] = fl_step_open_buffer,
	[FL_STEP_FILL] = fl_step_fill,
	[FL_STEP_AWAIT_ARRIVAL] = fl_step_await_arrival,
	[FL_STEP_ABORT_STALE] = fl_step_abort_stale,
	[FL_STEP_HAND_OUT] = fl_step_hand_out,
	[FL_STEP_FOLLOW] = fl_step_follow,
	[FL_STEP_ABORT] = fl_step_abort,
	[FL_STEP_PLAN_SUM] = fl_step_plan_sum,
	[FL_STEP_EXCHANGE] = fl_step_exchange,
	[FL_STEP_DROP_KEYS] = fl_step_drop_keys,
	[FL_STEP_SELECT_SCORERS] = fl_step_select_scorers,
	[FL_STEP_OPEN_SCORES] = fl_step_open_scores,
	[FL_STEP_CLOSE_SCORES] = fl_step_close_scores,
	[FL_STEP_WRITE_SCORES] = fl_step_write_scores,
};

static enum fl_code follow_workflow(struct fl_run *run, struct fl_error *err)
{
	struct fl_run_view *view = &run->view;
	struct fl_error second;
	enum fl_code code = FL_OK;

	while (code == FL_OK && !run->has_ended) {
		struct fl_next_steps steps = { 0 };

		view->has_started = run->runner;
		view->width = run->runner ? run->runner->width : 0;
		view->token = run->record.token;
		view->done = run->record.done;
		view->rounds = run->record.rounds;
		view->has_ended_early = run->record.ended;
		view->is_at_sites = run->record.handout;
		(run->plan->is_unattended ? fl_unattended_next :
					    run->plan->workflow->next)(run->plan, view, &steps);
		for (size_t i = 0; i < steps.count && code == FL_OK; i++)
			code = perform[steps.items[i].kind](run, &steps.items[i], err);
		fl_steps_free(&steps);
		if (code == FL_NO)
			code = fl_run_begin_again(run, err);
	}
	/* A run that stops within a round, or at its end, still leaves the models it made. */
	if ((code == FL_ELATER || code == FL_EDENIED) && (view->round || run->has_ended) &&
	    fl_run_export(run, &second) != FL_OK)
		fl_warn(run->observer, "%s", second.message);
	return code;
}

/* Note for fl-status how the run ended. The record is read again, since after a failure the one in
 * memory may be ahead of the state. */
static enum fl_code note_end(struct fl_run *run, const struct fl_error *failure,
			     struct fl_error *err)
{
	struct fl_run_record *record = &run->record;

	FL_TRY(fl_state_begin(run->state, FL_STATE_WRITE, err));
	fl_run_record_load(record, &run->state->tables, run->plan->name);
	record->is_complete = !failure;
	snprintf(record->stopped, sizeof(record->stopped), "%s", failure ? failure->message : "");
	return fl_state_end(run->state,
			    fl_run_record_store(record, run->state, run->plan->name, err), err);
}

enum fl_code fl_coordinate(const struct fl_coordinator_options *options, struct fl_error *err)
{
	const struct fl_plan *plan = options->plan;
	char *folder = plan->out ? fl_strdup(plan->out) :
				   fl_format("%s.%s.run", options->state->log.path, plan->name);
	char *models = fl_run_store_folder(folder, plan->name);
	struct coordinator self = { .options = options,
				    .surveys.lock = PTHREAD_MUTEX_INITIALIZER,
				    .out_lock = -1 };
	struct fl_run *run = &self.run;
	struct fl_error second;

	*run = (struct fl_run){
		.plan = plan,
		.state = options->state,
		.observer = options->observer,
		.context = { plan, .store = &run->store, .folder = folder, .stop = options->stop },
		.store = { models, options->output_flags, options->observer, &self.surveys },
		.lock = -1,
		.exported = fl_monotonic(),
	};
	fl_recipe_put(&run->recipe, &plan->recipe);

	enum fl_code code = follow_workflow(run, err);

	if (run->runner)
		run->runner->free(run->runner);
	if (code == FL_OK)
		code = note_end(run,
				run->was_aborted ? &(struct fl_error){ FL_NO, FL_ABORTED } : NULL,
				err);
	else if (self.is_recorded && note_end(run, err, &second) != FL_OK && second.code != code)
		fl_warn(run->observer, "%s", second.message);
	fl_model_copy_remove(&run->hook_model);
	fl_store_drop_surveys(&run->store);
	fl_close(&self.out_lock);
	fl_close(&run->lock);
	fl_run_view_free(&run->view);
	fl_flight_free(&run->flight);
	fl_transcript_free(&run->transcript);
	fl_entries_close(run);
	fl_ledger_close(run->ledger);
	fl_evaluation_free(run->evaluation);
	fl_buffer_free(&run->recipe);
	fl_buffer_free(&run->warned);
	fl_buffer_free(&run->round_lines);
	fl_buffer_free(&run->steered.params);
	fl_buffer_free(&run->redo.lost);
	free(models);
	free(folder);
	return code;
}
