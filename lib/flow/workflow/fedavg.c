/* All train on the same model, and the coordinator reduces what they made. */
#include "flow/workflow/workflow.h"

static void next(const struct fl_plan *plan, const struct fl_stage *stage, struct fl_agenda *agenda)
{
	const struct fl_turn *merge = &stage->turns[stage->count];

	if (!stage->is_closed)
		fl_agenda_add_all(agenda, plan, stage, FL_TRAIN, FL_FOR_COORDINATOR);
	else if (merge->outcome != FL_REPORT_OK)
		fl_agenda_add_merge(agenda, plan, stage, NULL);
	else
		agenda->product = fl_turn_model(merge);
}

const struct fl_workflow fl_fedavg = { "fedavg", 0, next };
