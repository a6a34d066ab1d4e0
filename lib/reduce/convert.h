/* Copying a model, or some of its tensors, to another file, format or float type. */
#pragma once
#include "model/model.h"

/* What changes in the copy. Zeroed, nothing does. */
struct fl_conversion {
	const struct fl_tensor_choice *choice; /* The tensors to copy, by their old names. */
	const char *prefix; /* To remove from each name that starts with it. */
	bool casts;
	enum fl_dtype dtype; /* With `casts`, the new type of every float tensor. */
	/* If tensors are left out, so is all else: the shards, side files and nesting. */
	bool is_bare;
};

/* Write the copy, verify the input, then commit. `options.like` is replaced by `model`. */
enum fl_code fl_model_convert(struct fl_model *model, const struct fl_conversion *conversion,
			      const char *path, struct fl_model_output_options options,
			      struct fl_error *err) FL_MUST_USE;

/* Copy `rest`, with the chosen tensors taken from `model`, which was opened like it. `flags` are
 * enum fl_output_flags. */
enum fl_code fl_model_merge(struct fl_model *model, const struct fl_tensor_choice *choice,
			    struct fl_model *rest, const char *path, unsigned flags,
			    struct fl_error *err) FL_MUST_USE;
