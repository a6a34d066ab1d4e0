#include "flow/workflow/steps.h"

#include <stdlib.h>

#include "base/memory.h"

void fl_steps_add(struct fl_next_steps *steps, struct fl_step step)
{
	steps->items = fl_grow(steps->items, &steps->capacity, steps->count + 1, sizeof(step));
	steps->items[steps->count++] = step;
}

void fl_steps_ask_all(struct fl_next_steps *steps, const struct fl_plan *plan,
		      const struct fl_run_view *view, struct fl_task task, size_t enough)
{
	for (size_t i = 0; i < view->count; i++)
		if (view->turns[i].outcome == FL_NO_REPORT)
			fl_steps_add(steps,
				     (struct fl_step){ FL_STEP_SUBMIT,
						       fl_task_for_turn(plan, view, i, task) });
	fl_steps_collect(steps, view, enough);
}

void fl_steps_collect(struct fl_next_steps *steps, const struct fl_run_view *view, size_t enough)
{
	fl_steps_add(steps,
		     (struct fl_step){ FL_STEP_WAIT, .count = enough, .deadline = view->deadline });
	fl_steps_add(steps, (struct fl_step){ FL_STEP_CANCEL });
}

void fl_steps_free(struct fl_next_steps *steps)
{
	for (size_t i = 0; i < steps->count; i++)
		fl_task_free(steps->items[i].task);
	free(steps->items);
}

/* The exchanges of letters get higher steps, since the tasks of one turn need different names. */
static void add_message(struct fl_task *task, const struct fl_run_view *view)
{
	struct fl_buffer message = { 0 };

	if (task->action == FL_TRAIN)
		task->secure_step = FL_SECURE_BOX;
	else
		task->name.step += (task->secure_step + 1) * (uint32_t)(view->count + 1);
	fl_transcript_put_message(&message, view->transcript, task->secure_step,
				  fl_mask_plan_find(&view->transcript->plan, task->site));
	task->message = message.data;
}

struct fl_task *fl_task_for_turn(const struct fl_plan *plan, const struct fl_run_view *view,
				 size_t turn, struct fl_task task)
{
	task.name = (struct fl_task_name){ view->round, (uint32_t)turn, view->term };
	if (turn < view->count) {
		task.site = view->turns[turn].site;
		task.kept_round = view->turns[turn].kept_round;
	}
	task.rounds = plan->output ? plan->outer_rounds : view->rounds;
	task.time_limit = plan->time_limit;
	task.seconds = task.action == FL_TRAIN ? view->task_time : 0;
	task.recipe = view->recipe;
	task.packs = task.action == FL_TRAIN && fl_plan_compresses(plan);
	task.run = plan->name;
	task.token = view->token;
	if (fl_task_needs_trainer(&task))
		task.params = plan->params.data;

	struct fl_task *copy = fl_task_copy(&task);

	if (view->transcript && turn < view->count)
		add_message(copy, view);
	return copy;
}
