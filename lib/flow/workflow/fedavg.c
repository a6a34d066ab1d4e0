/* All sites train on the same model, and the coordinator reduces their updates. */
#include "flow/workflow/training.h"
#include "flow/workflow/workflow.h"

static void next(const struct fl_plan *plan, const struct fl_run_view *view,
		 struct fl_next_steps *steps)
{
	if (!view->round)
		fl_training_advance(steps, plan, view, fl_training_most_updates(plan));
	else if (!view->is_closed)
		fl_training_side_by_side(steps, plan, view, FL_FOR_COORDINATOR);
	else if (view->turns[view->count].outcome != FL_REPORT_OK)
		fl_training_reduce(steps, plan, view, NULL);
	else
		fl_steps_add(steps,
			     (struct fl_step){ FL_STEP_PUBLISH,
					       .model = fl_turn_model(&view->turns[view->count]) });
}

const struct fl_workflow fl_fedavg = { "fedavg", "rounds", fl_training_check, next };
