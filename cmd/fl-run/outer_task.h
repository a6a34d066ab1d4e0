/* --as-trainer: the task of an outer run, which comes in the environment as fl-trainer(7) says. */
#pragma once
#include "flow/workflow/plan.h"

/* Fill in the plan from it, or exit with a message. */
void fl_plan_take_outer_task(struct fl_plan *plan);
