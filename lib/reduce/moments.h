/* An optimiser's state between rounds: a safetensors file, as flpipe-rules(7) describes. */
#pragma once
#include <stdint.h>

#include "model/model.h"
#include "reduce/reduction.h"

#define FL_MOMENTS_VERSION 1

/* Zeroed, it may be closed. */
struct fl_moments {
	const struct fl_reduction *reduction;
	uint64_t step; /* The number of the step being taken, from 1. */
	struct fl_layout layout;
	size_t kinds; /* 1 or 2: the first moment, and perhaps the second. */
	size_t (*places)[2]; /* By model tensor, its moments' indices; SIZE_MAX if it has none. */
	struct fl_model *in;
	struct fl_model_output *out;
};

/* Open the reduction's earlier moments, if any, and refuse those that are not `base`'s. */
enum fl_code fl_moments_open(struct fl_moments *moments, const struct fl_reduction *reduction,
			     struct fl_model *base, struct fl_error *err) FL_MUST_USE;
void fl_moments_close(struct fl_moments *moments);
/* Whether the file holds the moments after that many steps, for the model with this checksum. */
bool fl_moments_are_for(const char *path, uint64_t model, uint64_t steps);

static inline bool fl_moments_cover(const struct fl_moments *moments, size_t tensor)
{
	return moments->places && moments->places[tensor][0] != SIZE_MAX;
}

/* Start the new moments, or start them again. Without `moments_out`, nothing is written. */
enum fl_code fl_moments_begin(struct fl_moments *moments, struct fl_error *err) FL_MUST_USE;
/* Threads may call both at once. At the first step, a read gives zeros. */
enum fl_code fl_moments_read(const struct fl_moments *moments, size_t tensor, uint64_t first,
			     size_t count, double *const values[2],
			     struct fl_error *err) FL_MUST_USE;
enum fl_code fl_moments_write(const struct fl_moments *moments, size_t tensor, uint64_t first,
			      size_t count, double *const values[2],
			      struct fl_error *err) FL_MUST_USE;
/* `model` is the checksum of the model that the new moments belong to. */
enum fl_code fl_moments_commit(struct fl_moments *moments, uint64_t model,
			       struct fl_error *err) FL_MUST_USE;
