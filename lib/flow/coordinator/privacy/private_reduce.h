/* Reducing a round that is secure, under a budget, or both. */
#pragma once
#include "flow/coordinator/run.h"
#include "reduce/reduction.h"

/* The `reduce` of a struct fl_task_reduction, whose context is the run. */
enum fl_code fl_run_reduce_privately(void *context, const struct fl_reduction *reduction,
				     struct fl_reduce_result *result,
				     struct fl_error *err) FL_MUST_USE;
