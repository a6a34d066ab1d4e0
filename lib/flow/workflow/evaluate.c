/* Every site scores every model: those of --model, and with --site-models each site's own. One
 * round is one model, and a site that has scored it before is not asked again. */
#include "flow/workflow/workflow.h"

static enum fl_code check(const struct fl_plan *plan, struct fl_error *err)
{
	if (!plan->models.count && !plan->has_site_models)
		return fl_fail(err, FL_EUSAGE,
			       "nothing to evaluate: give --model or --site-models");
	return plan->out ? FL_OK : fl_fail(err, FL_EUSAGE, "--out is needed");
}

static void next(const struct fl_plan *plan, const struct fl_run_view *view,
		 struct fl_next_steps *steps)
{
	const struct fl_task task = { .action = FL_EVALUATE,
				      .inputs = &view->base,
				      .input_count = 1 };
	const size_t quorum = plan->close.has_quorum ? plan->close.quorum : view->count;
	const size_t files = plan->models.count;

	if (!view->has_started) {
		fl_steps_add(steps, (struct fl_step){ FL_STEP_START });
		fl_steps_add(steps, (struct fl_step){ FL_STEP_SELECT_SCORERS });
	} else if (view->round) {
		fl_steps_ask_all(steps, plan, view, task, SIZE_MAX);
		fl_steps_add(steps, (struct fl_step){ FL_STEP_CLOSE_SCORES, .count = quorum });
	} else if (view->done < files) {
		fl_steps_add(steps, (struct fl_step){ FL_STEP_OPEN_SCORES,
						      .path = plan->models.items[view->done] });
	} else if (view->done < view->rounds) {
		fl_steps_add(steps,
			     (struct fl_step){ FL_STEP_OPEN_SCORES,
					       .owner = view->turns[view->done - files].site });
	} else {
		fl_steps_add(steps, (struct fl_step){ FL_STEP_WRITE_SCORES });
	}
}

const struct fl_workflow fl_evaluate = { "evaluate", "models", check, next };
