/* The exact mean of integers, rounded to nearest with ties to even. Signed values are made unsigned
 * by adding 2^63, which is taken off again. It is even, so it changes no rounding. */
#include <string.h>

#include "reduce/kernel/kernels.h"
#include "reduce/tile.h"

typedef unsigned __int128 u128;

/* Enough for the range of a double, times a value, times the number of inputs. */
#define LIMBS_MAX 38

/* A large unsigned integer, least significant limb first. */
struct big {
	size_t length;
	uint64_t limbs[LIMBS_MAX];
};

static void add_word(struct big *big, uint64_t word, unsigned shift)
{
	u128 carry = (u128)word << shift % 64;

	for (size_t i = shift / 64; carry; i++) {
		carry += big->limbs[i];
		big->limbs[i] = (uint64_t)carry;
		carry >>= 64;
	}
}

static int compare(const struct big *a, const struct big *b)
{
	for (size_t i = a->length; i--;)
		if (a->limbs[i] != b->limbs[i])
			return a->limbs[i] < b->limbs[i] ? -1 : 1;
	return 0;
}

static void subtract(struct big *a, const struct big *b)
{
	uint64_t borrow = 0;

	for (size_t i = 0; i < a->length; i++) {
		const u128 difference = (u128)a->limbs[i] - b->limbs[i] - borrow;

		a->limbs[i] = (uint64_t)difference;
		borrow = (uint64_t)(difference >> 127);
	}
}

static void double_it(struct big *big)
{
	for (size_t i = big->length; --i;)
		big->limbs[i] = big->limbs[i] << 1 | big->limbs[i - 1] >> 63;
	big->limbs[0] <<= 1;
}

/* Long division, a bit at a time. `divisor` has been multiplied by 2^64. */
static uint64_t rounded_quotient(struct big *rest, const struct big *divisor)
{
	uint64_t quotient = 0;

	for (int bit = 0; bit < 64; bit++) {
		double_it(rest);
		quotient <<= 1;
		if (compare(rest, divisor) >= 0) {
			subtract(rest, divisor);
			quotient |= 1;
		}
	}
	double_it(rest);

	const int order = compare(rest, divisor);

	return quotient + (order > 0 || (order == 0 && quotient & 1));
}

/* For weights so far apart, such as 0.0001 and 1000, that 64 bits cannot hold them exactly. */
static void mean_with_long_weights(const struct fl_tile *tile, uint64_t bias, uint64_t *means)
{
	const struct fl_weights *weights = tile->weights;
	struct big total = { .length = weights->longest_shift / 64 + 4 };

	for (size_t r = 0; r < tile->n; r++)
		add_word(&total, weights->digits[r], weights->shifts[r] + 64);
	for (size_t i = 0; i < tile->count; i++) {
		struct big sum = { .length = total.length };

		for (size_t r = 0; r < tile->n; r++) {
			const uint64_t value =
				fl_dtype_load_integer(tile->dtype, fl_tile_element(tile, r, i));
			const u128 product = (u128)weights->digits[r] * (value ^ bias);

			add_word(&sum, (uint64_t)product, weights->shifts[r]);
			add_word(&sum, (uint64_t)(product >> 64), weights->shifts[r] + 64);
		}
		means[i] = rounded_quotient(&sum, &total) ^ bias;
	}
}

static void mean_with_short_weights(const struct fl_tile *tile, uint64_t bias, uint64_t *means)
{
	const struct fl_weights *weights = tile->weights;
	const uint64_t total = weights ? weights->whole_total : tile->n;
	uint64_t values[FL_TILE];
	u128 sums[FL_TILE];

	memset(sums, 0, tile->count * sizeof(*sums));
	for (size_t r = 0; r < tile->n; r++) {
		const uint64_t weight = weights ? weights->digits[r] << weights->shifts[r] : 1;

		fl_load_integers(values, tile->rows[r], tile->dtype, tile->count);
		for (size_t i = 0; i < tile->count; i++)
			sums[i] += (u128)weight * (values[i] ^ bias);
	}
	for (size_t i = 0; i < tile->count; i++) {
		// NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a tile has rows.
		const uint64_t quotient = (uint64_t)(sums[i] / total);
		const uint64_t below = (uint64_t)sums[i] - quotient * total, above = total - below;

		means[i] = (quotient + (below > above || (below == above && quotient & 1))) ^ bias;
	}
}

void fl_integer_mean(const struct fl_tile *tile)
{
	const uint64_t bias = fl_dtype_kind(tile->dtype) == FL_KIND_SIGNED ? (uint64_t)1 << 63 : 0;
	uint64_t means[FL_TILE];

	if (tile->weights && !tile->weights->whole_total)
		mean_with_long_weights(tile, bias, means);
	else
		mean_with_short_weights(tile, bias, means);
	fl_store_integers(tile->out, means, tile->dtype, tile->count);
}
