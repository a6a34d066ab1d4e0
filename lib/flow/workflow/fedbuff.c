/* FedBuff (Nguyen and others, AISTATS 2022). -k tasks are in flight at all times, each on the model
 * that was newest when it began. A round gathers the first --buffer updates to arrive, and makes
 * the next model of their differences from their own bases. */
#include "flow/workflow/training.h"
#include "flow/workflow/workflow.h"

static enum fl_code check(const struct fl_plan *plan, struct fl_error *err)
{
	const struct fl_select_options *select = &plan->select;

	if (!select->k)
		return fl_fail(err, FL_EUSAGE, "the workflow fedbuff needs -k or --sites");
	if (select->k > FL_IN_FLIGHT_MAX)
		return fl_fail(err, FL_EUSAGE, "-k: the workflow fedbuff takes at most %d",
			       FL_IN_FLIGHT_MAX);
	if (plan->sites.count && plan->buffer > plan->sites.count)
		return fl_fail(err, FL_EUSAGE, FL_BUFFER_TOO_LARGE, plan->buffer,
			       plan->sites.count);
	return fl_training_check(plan, err);
}

static void next(const struct fl_plan *plan, const struct fl_run_view *view,
		 struct fl_next_steps *steps)
{
	if (!view->round) {
		fl_training_advance(steps, plan, view, 0);
		if (!view->has_started)
			fl_steps_add(steps, (struct fl_step){ FL_STEP_LOAD_FLIGHT });
		else if (steps->items[0].kind == FL_STEP_SELECT)
			steps->items[0].kind = FL_STEP_OPEN_BUFFER;
	} else if (view->is_closed) {
		fl_fedavg.next(plan, view, steps);
	} else if (fl_run_view_count(view, FL_REPORT_OK) < plan->buffer) {
		fl_steps_add(steps, (struct fl_step){ FL_STEP_FILL, .count = plan->select.k });
		fl_steps_add(steps, (struct fl_step){ FL_STEP_AWAIT_ARRIVAL });
	} else {
		fl_steps_add(steps,
			     (struct fl_step){ FL_STEP_ABORT_STALE, .count = plan->max_staleness });
		fl_steps_add(steps, (struct fl_step){ FL_STEP_CLOSE, .count = plan->buffer,
						      .is_weighted = fl_plan_is_weighted(plan) });
	}
}

const struct fl_workflow fl_fedbuff = { "fedbuff", "rounds", check, next };
