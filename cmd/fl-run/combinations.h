/* Which of fl-run's options go together. */
#pragma once
#include "flow/workflow/plan.h"

/* Exit 64, naming both options, if the command line breaks a rule. The plan gives the values that
 * come from a default or from the environment. */
void fl_check_combinations(const struct fl_plan *plan);
