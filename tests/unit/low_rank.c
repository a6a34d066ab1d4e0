/* Truncated sums of outer products, held against the dense sums: any shape, and any true rank. */
#include "reduce/lora/low_rank.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "unit.h"

#define LENGTH_MAX 24
#define CELLS ((size_t)LENGTH_MAX * LENGTH_MAX)

static struct fl_random dice = { 15 };

static double *vector(const struct fl_low_rank *sum, int side, size_t k)
{
	return sum->sides[side] + k * sum->lengths[side];
}

/* Some vectors are zero, some repeat the one before, and their sizes differ greatly. */
static struct fl_low_rank random_sum(void)
{
	struct fl_low_rank sum = { 1 + fl_random_below(&dice, 30) };

	for (int side = 0; side < 2; side++) {
		sum.lengths[side] = 1 + fl_random_below(&dice, LENGTH_MAX);
		sum.sides[side] = fl_alloc(sum.count, sum.lengths[side] * sizeof(double));
		for (size_t k = 0; k < sum.count; k++) {
			const uint64_t kind = fl_random_below(&dice, 6);

			for (size_t i = 0; kind > 0 && i < sum.lengths[side]; i++)
				vector(&sum, side, k)[i] =
					kind == 1 && k ?
						vector(&sum, side, k - 1)[i] :
						random_normal(&dice) * (kind == 2 ? 1e-5 : 1);
		}
	}
	return sum;
}

static void add_dense(double dense[CELLS], const struct fl_low_rank *sum, double sign)
{
	for (size_t k = 0; k < sum->count; k++)
		for (size_t i = 0; i < sum->lengths[0]; i++)
			for (size_t j = 0; j < sum->lengths[1]; j++)
				dense[i * LENGTH_MAX + j] +=
					sign * vector(sum, 0, k)[i] * vector(sum, 1, k)[j];
}

static double dot(const struct fl_low_rank *sum, int side, size_t a, size_t b)
{
	return fl_dot(vector(sum, side, a), vector(sum, side, b), sum->lengths[side]);
}

/* Orthogonal vectors in falling order that give the same sum are its singular vectors. */
static void the_full_rank_is_the_singular_value_decomposition(void **state)
{
	for (int trial = 0; trial < 500; trial++) {
		struct fl_low_rank sum = random_sum();
		double dense[CELLS] = { 0 };

		add_dense(dense, &sum, 1);

		const double total = fl_dot(dense, dense, CELLS);

		fl_low_rank_truncate(&sum, SIZE_MAX);
		add_dense(dense, &sum, -1);
		assert_true(fl_dot(dense, dense, CELLS) <= 1e-24 * (1 + total));
		for (size_t a = 0; a < sum.count; a++)
			for (size_t b = 0; b <= a; b++) {
				assert_true(fabs(dot(&sum, 1, a, b) - (a == b)) < 1e-12);
				assert_true(a == b || fabs(dot(&sum, 0, a, b)) <= 1e-12 * total);
				assert_true(dot(&sum, 0, a, a) <=
					    dot(&sum, 0, b, b) + 1e-12 * total);
			}
		free(sum.sides[0]);
		free(sum.sides[1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_full_rank_is_the_singular_value_decomposition),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
