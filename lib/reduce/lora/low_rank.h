/* The singular value decomposition of a sum of outer products, without forming the sum. The order
 * of all operations is fixed, so the result is the same on every CPU. */
#pragma once
#include <stddef.h>

/* The sum over k < count of left_k times right_k transposed. Each side's vectors lie end to end. */
struct fl_low_rank {
	size_t count;
	size_t lengths[2]; /* Of a left and of a right vector. */
	double *sides[2];
};

/* Replace the vectors by at most `most` others whose sum is the nearest. Each right one then has
 * length 1, and each left one has its singular value as its length, from the greatest down. */
void fl_low_rank_truncate(struct fl_low_rank *sum, size_t most);
double fl_dot(const double *a, const double *b, size_t count);
