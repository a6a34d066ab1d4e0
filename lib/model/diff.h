/* How two models differ. */
#pragma once
#include "base/buffer.h"
#include "model/model.h"

/* The keys that the records of fl_models_diff may have, then NULL. */
extern const char *const fl_diff_keys[];

/* Append a record for each tensor that differs, as fl-model(1) describes, and verify both models.
 * With a tolerance, types may differ. Integers are compared exactly, and a NaN equals a NaN. */
enum fl_code fl_models_diff(struct fl_model *a, struct fl_model *b, const double *tolerance,
			    struct fl_buffer *lines, struct fl_error *err) FL_MUST_USE;
