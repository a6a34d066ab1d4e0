/* Copying a model to another file or format, with its values unchanged. */
#pragma once
#include "model/model.h"

/* Write the copy, verify the input, then commit. `options.like` is replaced by `model`. */
enum fl_code fl_model_convert(struct fl_model *model, const char *path,
			      struct fl_model_output_options options,
			      struct fl_error *err) FL_MUST_USE;
