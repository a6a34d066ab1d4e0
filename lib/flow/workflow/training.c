#include "flow/workflow/training.h"

#include <stdlib.h>

#include "base/memory.h"
#include "flow/task/report.h"
#include "flow/workflow/workflow.h"
#include "reduce/reducer.h"

enum fl_code fl_training_check(const struct fl_plan *plan, struct fl_error *err)
{
	if (!plan->rounds)
		return fl_fail(err, FL_EUSAGE, "--rounds is needed");
	if (plan->models.count > 1)
		return fl_fail(err, FL_EUSAGE, "--model: only evaluate takes several");
	if (!plan->models.count && !plan->start)
		return fl_fail(err, FL_EUSAGE, "--model is needed, or --start for a site's own");
	if (!plan->out && !(plan->workflow->sites_can_carry && fl_plan_is_remote(plan)))
		return fl_fail(err, FL_EUSAGE, "--out is needed");
	return FL_OK;
}

size_t fl_training_most_updates(const struct fl_plan *plan)
{
	return plan->recipe.method.rule->choose ? FL_CANDIDATES_MAX : FL_INPUTS_MAX;
}

void fl_training_advance(struct fl_next_steps *steps, const struct fl_plan *plan,
			 const struct fl_run_view *view, size_t most_updates)
{
	const char *first = plan->models.count ? plan->models.items[0] : NULL;

	if (!view->has_started) {
		fl_steps_add(steps, (struct fl_step){ FL_STEP_START,
						      .path = plan->output ? NULL : first });
		if (plan->output)
			fl_steps_add(steps, (struct fl_step){ FL_STEP_TAKE_TASK, .path = first });
		fl_steps_add(steps, (struct fl_step){ FL_STEP_FIND_MODEL, .count = most_updates });
	} else if (view->done < plan->rounds && !view->has_ended_early) {
		fl_steps_add(steps, (struct fl_step){ FL_STEP_SELECT, .count = most_updates });
	} else {
		fl_steps_add(steps, (struct fl_step){ FL_STEP_FINISH });
	}
}

bool fl_training_goes_on(const struct fl_plan *plan, const struct fl_run_view *view)
{
	return fl_run_view_count(view, FL_NO_REPORT) && !view->is_cut_short &&
	       view->count - fl_run_view_count(view, FL_REPORT_FAILED) >=
		       fl_run_view_quorum(view, plan);
}

void fl_training_side_by_side(struct fl_next_steps *steps, const struct fl_plan *plan,
			      const struct fl_run_view *view, enum fl_audience audience)
{
	const struct fl_task task = {
		.action = FL_TRAIN, .audience = audience, .inputs = &view->base, .input_count = 1
	};
	const size_t quorum = fl_run_view_quorum(view, plan), fastest = plan->close.fastest;
	/* The first to finish are the fastest only if all start together. */
	const bool is_race =
		fastest && (!view->width || view->width >= fl_run_view_count(view, FL_NO_REPORT));

	if (fl_training_goes_on(plan, view))
		fl_steps_ask_all(steps, plan, view, task,
				 is_race ? FL_MAX(fastest, quorum) : SIZE_MAX);
	else
		fl_steps_add(steps, (struct fl_step){ FL_STEP_CLOSE, .count = quorum,
						      .is_weighted = fl_plan_is_weighted(plan) });
}

/* Updates are reduced in the order of their arrival if that is recorded, and else of their ids. */
static int by_arrival(const void *a, const void *b)
{
	const struct fl_turn *x = *(const struct fl_turn *const *)a,
			     *y = *(const struct fl_turn *const *)b;

	return x->place != y->place ? (x->place > y->place) - (x->place < y->place) :
				      (x > y) - (x < y);
}

/* Without a task time, `work` is a key like any other. */
static struct fl_task_input update_of(const struct fl_run_view *view, const struct fl_turn *turn)
{
	struct fl_task_input update = fl_turn_model(turn);
	const double task_time = view->is_asynchronous ?
					 fl_report_figure(turn->report, "task_time") :
					 view->task_time;
	const double work = task_time > 0 ? fl_report_work(turn->report) : 1;

	update.work = work < 1 ? work : 0;
	return update;
}

void fl_training_reduce(struct fl_next_steps *steps, const struct fl_plan *plan,
			const struct fl_run_view *view, const char *site)
{
	const struct fl_turn **turns = fl_alloc(view->count, sizeof(void *));
	struct fl_task_input *inputs = fl_alloc(view->count + 1, sizeof(*inputs));
	struct fl_task task = {
		.action = FL_REDUCE, .site = site, .audience = FL_FOR_ALL, .inputs = inputs
	};

	for (size_t i = 0; i < view->count; i++)
		turns[i] = &view->turns[i];
	qsort(turns, view->count, sizeof(void *), by_arrival);
	inputs[task.input_count++] = view->base;
	for (size_t i = 0; i < view->count; i++)
		if (turns[i]->outcome == FL_REPORT_OK)
			inputs[task.input_count++] = update_of(view, turns[i]);
	task.quorum = (uint32_t)FL_MIN(fl_run_view_quorum(view, plan), task.input_count - 1);
	fl_steps_add(steps, (struct fl_step){ FL_STEP_REDUCE,
					      fl_task_for_turn(plan, view, view->count, task) });
	free(turns);
	free(inputs);
}
