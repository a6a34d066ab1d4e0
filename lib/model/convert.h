/* A model's values, unchanged, in another file. */
#pragma once
#include "model/model.h"

/* Write, verify and commit. `options` are the output's; their `like` is taken to be the model. */
enum fl_code fl_model_convert(struct fl_model *model, const char *path,
			      struct fl_model_output_options options,
			      struct fl_error *err) FL_MUST_USE;
