/* The quantiles and the shortlist, checked against sorting. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "select/policy/quantile.h"
#include "select/shortlist.h"
#include "unit.h"

static int compare_reals(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static void fill_from_array(const void *context, uint32_t first, uint32_t count, double *values)
{
	memcpy(values, (const double *)context + first, count * sizeof(double));
}

/* Smooth, full of ties, sorted, mostly absent, or in long runs that mislead a sample. */
static double make_value(struct fl_random *random, unsigned shape, uint32_t place)
{
	switch (shape) {
	case 0:
		return random_normal(random);
	case 1:
		return (double)fl_random_below(random, 3);
	case 2:
		return place;
	case 3:
		return fl_random_below(random, 500) ? NAN : fl_random_unit(random);
	default:
		return (double)(place * 2654435761U / 4096 % 7) + (place % 2 ? 0.5 : 0);
	}
}

static void check_spread(const double *values, uint32_t end, double percent)
{
	const struct fl_series series = { fill_from_array, values, end };
	const struct fl_spread spread = fl_spread_of(series, percent, 100);
	double *sorted = fl_alloc(end, sizeof(double));
	size_t count = 0;

	for (uint32_t i = 0; i < end; i++)
		if (!isnan(values[i]))
			sorted[count++] = values[i];

	const size_t last = count ? count - 1 : 0;

	qsort(sorted, count, sizeof(double), compare_reals);
	assert_true(spread.least == sorted[0] && spread.most == sorted[last]);
	assert_true(spread.quantile ==
		    sorted[FL_MIN((size_t)((double)count * percent / 100), last)]);
	free(sorted);
}

static void quantiles_are_exact(void **unused)
{
	for (unsigned seed = 0; seed < 100; seed++) {
		struct fl_random random = fl_random_stream(seed, 0);
		const uint32_t end = (uint32_t)fl_random_below(&random, seed % 2 ? 40 : 60000);
		double *values = fl_alloc(end, sizeof(double));

		for (uint32_t i = 0; i < end; i++)
			values[i] = make_value(&random, seed % 5, i);
		check_spread(values, end,
			     seed < 20 ? 100 * (seed >= 10) :
					 (double)fl_random_below(&random, 101));
		free(values);
	}
}

/* Gives false values to the sampling step, which it knows by its short runs. */
static void fill_misleading(const void *context, uint32_t first, uint32_t count, double *values)
{
	for (uint32_t i = 0; i < count; i++)
		values[i] = first + i + (count < FL_QUANTILE_BLOCK ? *(const double *)context : 0);
}

static void a_misleading_sample_costs_only_time(void **unused)
{
	static const double lies[] = { -1e9, 1e9 };

	for (size_t i = 0; i < 2; i++) {
		const struct fl_series series = { fill_misleading, &lies[i],
						  100 * FL_QUANTILE_BLOCK };

		assert_true(fl_spread_of(series, 30, 100).quantile == 30 * FL_QUANTILE_BLOCK);
	}
}

static void a_shortlist_keeps_the_smallest_keys(void **unused)
{
	for (unsigned seed = 0; seed < 300; seed++) {
		struct fl_random random = fl_random_stream(seed, 1);
		const uint32_t count = (uint32_t)fl_random_below(&random, 100), room = seed % 40;
		struct fl_shortlist list = fl_shortlist_new(room);
		double ranks[100];

		for (uint32_t i = 0; i < count; i++) {
			const double key = (double)fl_random_below(&random, 10);

			fl_shortlist_offer(&list, (struct fl_entrant){ key, 99 - i, i });
			ranks[i] = key * 100 + 99 - i;
		}
		fl_shortlist_sort(&list);
		qsort(ranks, count, sizeof(double), compare_reals);
		assert_int_equal(list.count, FL_MIN(room, count));
		for (uint32_t i = 0; i < list.count; i++)
			assert_true(list.entrants[i].key * 100 + 99 - list.entrants[i].client ==
				    ranks[i]);
		free(list.entrants);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(quantiles_are_exact),
		cmocka_unit_test(a_misleading_sample_costs_only_time),
		cmocka_unit_test(a_shortlist_keeps_the_smallest_keys),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
