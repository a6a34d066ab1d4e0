/* The steps here must change the view as those of flow/coordinator/ do, so that an unattended run
 * gives the bytes of an attended one. */
#include "flow/workflow/replica.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

bool fl_replica_has_member(const struct fl_replica *replica, const char *site)
{
	const struct fl_names *aggregators = &replica->plan.aggregators;

	for (size_t i = 0; i < replica->view.count; i++)
		if (fl_text_is(replica->view.turns[i].site, site))
			return true;
	return fl_names_find(aggregators, site) < aggregators->count;
}

static void drop_task(struct fl_turn *turn)
{
	fl_task_free(turn->task);
	turn->task = NULL;
}

void fl_replica_halt(struct fl_replica *replica, const char *reason)
{
	replica->stage = FL_REPLICA_HALTED;
	fl_buffer_add_text(&replica->halt, reason);
	for (size_t i = 0; i <= replica->view.count; i++)
		drop_task(&replica->view.turns[i]);
}

static void begin_round(struct fl_run_view *view)
{
	for (struct fl_turn *turn = view->turns; turn <= view->turns + view->count; turn++) {
		if (turn->outcome == FL_REPORT_OK && turn->has_kept)
			turn->kept_round = view->done;
		fl_turn_forget(turn);
	}
	view->round = view->done + 1;
	view->takeovers = 0;
	view->is_closed = false;
}

/* Every site of an unattended run can reduce models that lack the tensors outside --only. */
static void submit(struct fl_replica *replica, struct fl_step *step)
{
	struct fl_turn *turn = fl_run_view_turn(&replica->view, step->task->name);

	fl_turn_forget(turn);
	free(turn->site);
	turn->site = fl_strdup(step->task->site);
	turn->place = step->place;
	turn->task = step->task;
	turn->task->may_be_partial = turn->task->action == FL_TRAIN &&
				     fl_choice_has_patterns(&replica->plan.recipe.choice);
	step->task = NULL;
}

static void close_round(struct fl_replica *replica, size_t quorum)
{
	struct fl_run_view *view = &replica->view;

	view->is_closed = fl_run_view_count(view, FL_REPORT_OK) >= quorum;
	if (view->is_closed)
		return;
	fl_run_view_put_shortfall(&replica->halt, view, quorum);
	fl_replica_halt(replica, "");
}

static void publish(struct fl_replica *replica, const struct fl_task_input *model)
{
	snprintf(replica->maker, sizeof(replica->maker), "%s", model->maker);
	replica->view.base = (struct fl_task_input){ model->model, replica->maker, 1 };
	replica->view.previous = replica->maker;
	replica->view.done++;
	replica->stage = FL_REPLICA_PUBLISHED;
}

/* Waiting is the caller's, and there is nothing to cancel or to record. */
static void perform(struct fl_replica *replica, struct fl_step *step)
{
	if (step->kind == FL_STEP_SELECT)
		begin_round(&replica->view);
	else if (step->kind == FL_STEP_SUBMIT || step->kind == FL_STEP_REDUCE)
		submit(replica, step);
	else if (step->kind == FL_STEP_CLOSE)
		close_round(replica, step->count);
	else if (step->kind == FL_STEP_PUBLISH)
		publish(replica, &step->model);
	else if (step->kind == FL_STEP_HALT)
		fl_replica_halt(replica, step->reason);
	else if (step->kind == FL_STEP_FINISH)
		replica->stage = FL_REPLICA_FINISHED;
}

struct fl_turn *fl_replica_advance(struct fl_replica *replica)
{
	struct fl_run_view *view = &replica->view;

	if (replica->stage == FL_REPLICA_PUBLISHED) {
		replica->stage = FL_REPLICA_WAITING;
		view->round = 0;
	}
	while (replica->stage == FL_REPLICA_WAITING) {
		struct fl_next_steps steps = { 0 };

		for (size_t i = 0; i <= view->count; i++)
			if (view->turns[i].task)
				return &view->turns[i];
		replica->plan.workflow->next(&replica->plan, view, &steps);
		for (size_t i = 0; i < steps.count; i++)
			perform(replica, &steps.items[i]);
		fl_steps_free(&steps);
	}
	return NULL;
}

bool fl_replica_can_pass_over(const struct fl_replica *replica, const struct fl_turn *turn)
{
	const struct fl_run_view *view = &replica->view;
	const size_t aggregators = replica->plan.aggregators.count;

	if (turn->task->action == FL_REDUCE)
		return view->takeovers + 1 < (aggregators ? aggregators : view->count);
	return view->count - fl_run_view_count(view, FL_REPORT_FAILED) >
	       fl_run_view_quorum(view, &replica->plan);
}

static enum fl_code accept(struct fl_turn *turn, const struct fl_result *result,
			   struct fl_error *err)
{
	if (result->ending != FL_DONE)
		return fl_fail(err, FL_EDATA, "%s", result->reason);
	FL_TRY(fl_result_check_format(result, turn->task, err));
	return fl_turn_accept(turn, result, err);
}

void fl_replica_take(struct fl_replica *replica, struct fl_turn *turn,
		     const struct fl_result *result)
{
	struct fl_error why;

	turn->is_unrecorded = true;
	turn->outcome = FL_REPORT_OK;
	if (accept(turn, result, &why) != FL_OK)
		fl_turn_fail(turn, why.message);
	if (turn->outcome != FL_REPORT_OK && turn->task->action == FL_REDUCE) {
		replica->view.term++;
		replica->view.takeovers++;
	}
	drop_task(turn);
}
