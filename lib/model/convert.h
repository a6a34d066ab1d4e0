/* Copying a model to another file or format, with its values unchanged. */
#pragma once
#include "model/model.h"

/* Write the copy, verify the input, then commit. `options.like` is replaced by `model`. */
enum fl_code fl_model_convert(struct fl_model *model, const char *path,
			      struct fl_model_output_options options,
			      struct fl_error *err) FL_MUST_USE;

/* Copy only the tensors that pass `filter`. If `rest` is given, it supplies the others, and the
 * form. `flags` are enum fl_output_flags. */
enum fl_code fl_model_extract(struct fl_model *model, struct fl_tensor_filter filter,
			      struct fl_model *rest, const char *path, unsigned flags,
			      struct fl_error *err) FL_MUST_USE;
