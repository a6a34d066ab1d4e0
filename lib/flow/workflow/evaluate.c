/* Every site scores the round's model, unless it has done so already. */
#include "flow/workflow/workflow.h"

static void next(const struct fl_plan *plan, const struct fl_stage *stage, struct fl_agenda *agenda)
{
	fl_agenda_add_all(agenda, plan, stage, FL_EVALUATE, FL_FOR_COORDINATOR);
}

const struct fl_workflow fl_evaluate = { "evaluate", FL_ONLY_SCORES, next };
