/* fedavg under --secure: the coordinator gets masked boxes in the place of updates, and the sites'
 * help to unmask their sum. privacy/transcript.h describes the five steps. The third is the round's
 * training, and closing the round fixes its list. The other four are exchanges of letters. */
#include "base/text.h"
#include "flow/task/boxes.h"
#include "flow/workflow/training.h"
#include "flow/workflow/workflow.h"

/* Whether asking again would be in vain: a site has refused to go on, or the boxes, which the sites
 * would only send again, all have the weight 0. */
static bool needs_new_keys(const struct fl_plan *plan, const struct fl_run_view *view)
{
	const size_t boxes = fl_run_view_count(view, FL_REPORT_OK);
	bool has_refusal = false, has_weight = !boxes || !fl_plan_is_weighted(plan);

	for (const struct fl_turn *turn = view->turns; turn < view->turns + view->count; turn++) {
		has_refusal |= turn->reason && fl_text_starts(turn->reason, FL_SECURE_REFUSAL);
		has_weight |= turn->outcome == FL_REPORT_OK && fl_turn_model(turn).weight > 0;
	}
	return !has_weight || (has_refusal && boxes < fl_run_view_quorum(view, plan));
}

static void next(const struct fl_plan *plan, const struct fl_run_view *view,
		 struct fl_next_steps *steps)
{
	const struct fl_transcript *transcript = view->transcript;

	if (!view->round) {
		fl_training_advance(steps, plan, view, FL_SECURE_SITES_MAX);
	} else if (!transcript && !view->needs_no_boxes) {
		fl_steps_add(steps, (struct fl_step){ FL_STEP_PLAN_SUM });
	} else if (transcript &&
		   transcript->lists < (view->is_closed ? FL_SECURE_STEPS : FL_SECURE_BOX)) {
		fl_steps_add(steps, (struct fl_step){ FL_STEP_EXCHANGE });
	} else {
		/* With too few boxes, closing stops the run. Its next start asks for the rest. */
		if (!view->is_closed && !fl_training_goes_on(plan, view) &&
		    needs_new_keys(plan, view))
			fl_steps_add(steps, (struct fl_step){ FL_STEP_DROP_KEYS });
		fl_fedavg.next(plan, view, steps);
	}
}

const struct fl_workflow fl_secure_fedavg = { "fedavg", "rounds", fl_training_check, next };
