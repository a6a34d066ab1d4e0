/* Reduce model files to a model file, in memory that does not grow with the model. */
#pragma once
#include "reduce/reduction.h"

/* On failure no output has changed, except that the moments are committed before the model.
 * `result` may be NULL. Otherwise free it, after a failure too. */
enum fl_code fl_reduce_files(const struct fl_reduction *reduction, struct fl_reduce_result *result,
			     struct fl_error *err) FL_MUST_USE;
void fl_reduce_result_free(struct fl_reduce_result *result);

/* The first step of fl_reduce_files: FL_EUSAGE unless the named files make sense together. */
enum fl_code fl_check_paths(const struct fl_reduction *reduction, struct fl_error *err) FL_MUST_USE;
