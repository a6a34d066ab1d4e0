/* What the targets for model files share. */
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "harness.h"
#include "model/diff.h"
#include "reduce/convert.h"

#include "base/output.h"

#define MOST_BYTES (64 << 10) /* Strides of 0 make much of little, and would only cost time. */

static inline void expect_same_values(struct fl_model *model, const char *copy_path)
{
	struct fl_buffer differences = { 0 };
	struct fl_model *copy;
	char held_path[32];
	int held;

	/* A deleted file opens without waiting for the clock to tick. */
	expect_ok(fl_open_input(copy_path, &held, &error));
	unlink(copy_path);
	snprintf(held_path, sizeof(held_path), "/proc/self/fd/%d", held);
	expect_ok(fl_model_open(&copy, held_path, NULL, &error));
	expect_ok(fl_models_diff(model, copy, NULL, &differences, &error));
	expect_same(&differences, &(struct fl_buffer){ 0 });
	fl_buffer_free(&differences);
	fl_model_close(copy);
	fl_close(&held);
}

static inline bool is_small_model(const char *path, struct fl_model_options options)
{
	struct fl_model *model;

	options.layout_only = true;

	const bool is_small = is_accepted(fl_model_open(&model, path, &options, &error), path) &&
			      fl_model_layout(model)->bytes <= MOST_BYTES;

	fl_model_close(model);
	return is_small;
}

/* The model is refused by name, or else a copy of it has the same values. */
static inline void check_model(const char *path, struct fl_model_options options, size_t choice)
{
	static const char *const copies[] = { "copy.pt", "copy.safetensors", "copy.npz" };
	const struct fl_model_output_options writing = { .flags = FL_OUTPUT_NO_SYNC };
	struct fl_model *model;

	if (!is_small_model(path, options) ||
	    !is_accepted(fl_model_open(&model, path, &options, &error), path))
		return;

	char *copy_path = scratch_path(copies[choice % FL_COUNT(copies)]);

	if (is_accepted(fl_model_convert(model, &(struct fl_conversion){ 0 }, copy_path, writing,
					 &error),
			"/"))
		expect_same_values(model, copy_path);
	free(copy_path);
	fl_model_close(model);
}
