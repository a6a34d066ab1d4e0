/* Rules for C's long double, which XGBoost's protocol carries and no model format has. */
#pragma once
#include "reduce/rule/rule.h"

#define FL_LONG_DOUBLE_SIZE 16

/* The rule sum, min or max for blocks of long doubles, each passed as two F64. NULL for another
 * name, or on a machine where a long double is not FL_LONG_DOUBLE_SIZE bytes. */
const struct fl_rule *fl_long_double_rule(const char *name);
