/* Rules for C's long double, which XGBoost's protocol carries and no model format has. */
#pragma once
#include "reduce/rule/rule.h"

#define FL_LONG_DOUBLE_SIZE 16

/* The twin of sum, min or max for blocks of whole long doubles, each passed as two F64.
 * NULL for another rule, and on a machine where they have another size. */
const struct fl_rule *fl_long_double_rule(const char *name);
