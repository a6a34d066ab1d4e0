#include "reduce/weights.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"

static void scale(struct fl_weights *weights, const double *values, size_t count)
{
	double largest = 0;

	for (size_t i = 0; i < count; i++)
		largest = fmax(largest, values[i]);
	for (size_t i = 0; i < count; i++) {
		weights->scaled[i] = ldexp(values[i], -ilogb(largest));
		weights->total += weights->scaled[i];
	}
}

/* Split a positive value into odd x 2^exponent, and return the odd number. */
static uint64_t odd_part(double value, int *exponent)
{
	const uint64_t digits = (uint64_t)ldexp(frexp(value, exponent), 53);
	const int zeros = __builtin_ctzll(digits);

	*exponent += zeros - 53;
	return digits >> zeros;
}

static void make_whole(struct fl_weights *weights, const double *values, size_t count)
{
	unsigned __int128 total = 0;
	int exponent, least = INT_MAX;

	for (size_t i = 0; i < count; i++)
		if (values[i] > 0) {
			odd_part(values[i], &exponent);
			least = FL_MIN(least, exponent);
		}
	for (size_t i = 0; i < count; i++)
		if (values[i] > 0) {
			weights->digits[i] = odd_part(values[i], &exponent);
			weights->shifts[i] = (unsigned)(exponent - least);
			weights->longest_shift = FL_MAX(weights->longest_shift, weights->shifts[i]);
		}
	if (weights->longest_shift >= 64)
		return;
	for (size_t i = 0; i < count && total <= UINT64_MAX; i++)
		total += (unsigned __int128)weights->digits[i] << weights->shifts[i];
	weights->whole_total = total <= UINT64_MAX ? (uint64_t)total : 0;
}

void fl_weights_init(struct fl_weights *weights, const double *values, size_t count)
{
	*weights = (struct fl_weights){
		.scaled = fl_alloc(count, sizeof(*weights->scaled)),
		.digits = fl_alloc(count, sizeof(*weights->digits)),
		.shifts = fl_alloc(count, sizeof(*weights->shifts)),
	};
	scale(weights, values, count);
	make_whole(weights, values, count);
}

void fl_weights_free(struct fl_weights *weights)
{
	free(weights->scaled);
	free(weights->digits);
	free(weights->shifts);
}
