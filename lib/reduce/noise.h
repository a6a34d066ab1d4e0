/* Gaussian noise. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct fl_noise {
	double sigma;
	bool is_seeded; /* Otherwise it comes from a cryptographic generator. */
	uint64_t seed;
};

/* Add noise to a tile of at most FL_TILE values. With a seed, it is decided by the tensor's name
 * and the place of the tile's first element. */
enum fl_code fl_add_noise(const struct fl_noise *noise, const char *tensor, uint64_t first,
			  double *values, size_t count, struct fl_error *err) FL_MUST_USE;
