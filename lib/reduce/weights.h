/* Weights, in the forms that the means of floats and of integers need. */
#pragma once
#include <stddef.h>
#include <stdint.h>

struct fl_weights {
	/* The weights times the power of two that brings the largest between 1 and 2. That changes
	 * no rounding, and keeps very large and very small weights from overflowing or
	 * vanishing. */
	double *scaled, total;
	/* The weights as whole numbers in exactly the same proportions: digits[i] x 2^shifts[i]. */
	uint64_t *digits;
	unsigned *shifts, longest_shift;
	uint64_t whole_total; /* Their sum, or 0 if it takes more than 64 bits. */
};

/* For weights that are finite, not negative and not all zero. */
void fl_weights_init(struct fl_weights *weights, const double *values, size_t count);
void fl_weights_free(struct fl_weights *weights);
