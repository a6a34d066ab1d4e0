/* Reduce model files to a model file, in memory that does not grow with the model. */
#pragma once
#include "reduce/reduction.h"

/* On failure no output has changed, except that the moments are committed before the model.
 * `result` may be NULL. Otherwise free it, after a failure too. */
enum fl_code fl_reduce_files(const struct fl_reduction *reduction, struct fl_reduce_result *result,
			     struct fl_error *err) FL_MUST_USE;
void fl_reduce_result_free(struct fl_reduce_result *result);

/* Its first step: FL_EUSAGE unless the files that the reduction names make sense together. */
enum fl_code fl_check_paths(const struct fl_reduction *reduction, struct fl_error *err) FL_MUST_USE;
