/* What the coordinator does in an unattended run, in place of its workflow's steps: it hands the
 * plan to the sites, and records what they do. */
#include "flow/workflow/unattended.h"

#include "base/memory.h"

enum fl_code fl_unattended_check_size(const struct fl_plan *plan, size_t sites, uint32_t rounds,
				      struct fl_error *err)
{
	if (FL_MAX(sites, FL_MAX(plan->aggregators.count, plan->results_to.count)) >
	    FL_UNATTENDED_SITES_MAX)
		return fl_fail(err, FL_EUSAGE, "--unattended: it takes at most %d sites",
			       FL_UNATTENDED_SITES_MAX);
	if ((sites + 1) * rounds > FL_UNATTENDED_TASKS_MAX)
		return fl_fail(
			err, FL_EUSAGE,
			"--unattended: a run of %zu sites can be given at most %zu rounds at a time; raise --rounds in steps",
			sites, FL_UNATTENDED_TASKS_MAX / (sites + 1));
	return FL_OK;
}

void fl_unattended_next(const struct fl_plan *plan, const struct fl_run_view *view,
			struct fl_next_steps *steps)
{
	const char *first = plan->models.count ? plan->models.items[0] : NULL;

	if (!view->has_started) {
		fl_steps_add(steps, (struct fl_step){ FL_STEP_START, .path = first });
	} else if (view->is_at_sites) {
		fl_steps_add(steps, (struct fl_step){ FL_STEP_FOLLOW });
	} else if (plan->aborts && view->done < plan->rounds) {
		fl_steps_add(steps, (struct fl_step){ FL_STEP_ABORT });
	} else {
		fl_steps_add(steps, (struct fl_step){ FL_STEP_FIND_MODEL });
		fl_steps_add(steps, (struct fl_step){ view->done < plan->rounds ? FL_STEP_HAND_OUT :
										  FL_STEP_FINISH });
	}
}
