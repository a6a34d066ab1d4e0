/* A sample gives two bounds that very likely enclose the quantile. One pass counts what lies
 * outside them or on them, and keeps the little that lies between. If the sample misled, the
 * pass is made again without bounds. */
#include "select/quantile.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/random.h"

#define SAMPLE_RUNS 1024
#define RUN_LENGTH 4

struct pass {
	double low, high;
	size_t count, under_low, up_to_low, up_to_high;
	double *between;
	size_t between_count, capacity;
	struct fl_spread spread;
};

/* Hoare's selection. It reorders the values. */
static double value_ranked(double *values, size_t count, size_t rank)
{
	struct fl_random random = { count };
	ptrdiff_t left = 0, right = (ptrdiff_t)count - 1;

	while (left < right) {
		const double pivot = values[left + (ptrdiff_t)fl_random_below(
							   &random, (uint64_t)(right - left + 1))];
		ptrdiff_t i = left, j = right;

		while (i <= j) {
			while (values[i] < pivot)
				i++;
			while (values[j] > pivot)
				j--;
			if (i <= j) {
				const double value = values[i];

				values[i++] = values[j];
				values[j--] = value;
			}
		}
		if ((ptrdiff_t)rank > j)
			left = i;
		if ((ptrdiff_t)rank < i)
			right = j;
	}
	return values[rank];
}

static void guess_bounds(struct pass *pass, struct fl_series series, double share)
{
	const uint32_t stride = series.end / SAMPLE_RUNS;
	struct fl_random random = { series.end };
	double sample[SAMPLE_RUNS * RUN_LENGTH];
	size_t count = 0;

	for (uint32_t run = 0; stride > 2 * RUN_LENGTH && run < SAMPLE_RUNS; run++) {
		const uint32_t shift = (uint32_t)fl_random_below(&random, stride - RUN_LENGTH);

		count += series.fill(series.context, run * stride + shift, RUN_LENGTH,
				     sample + count);
	}

	const double centre = (double)count * share;
	const double margin = 4 * sqrt(centre * (1 - share)) + 2 * RUN_LENGTH;

	if (centre - margin > 0)
		pass->low = value_ranked(sample, count, (size_t)(centre - margin));
	if (centre + margin < (double)count)
		pass->high = value_ranked(sample, count, (size_t)(centre + margin));
}

/* Without branches: the comparisons are as good as random. */
static void take_block(struct pass *pass, const double *values, size_t count)
{
	const double low = pass->low, high = pass->high;
	double least = pass->spread.least, most = pass->spread.most, *kept;
	size_t under_low = 0, up_to_low = 0, up_to_high = 0;

	pass->between = fl_grow(pass->between, &pass->capacity, pass->between_count + count + 1,
				sizeof(double));
	kept = pass->between + pass->between_count;
	for (size_t i = 0; i < count; i++) {
		const double value = values[i];

		least = value < least ? value : least;
		most = value > most ? value : most;
		under_low += value < low;
		up_to_low += value <= low;
		up_to_high += value <= high;
		*kept = value;
		kept += (low < value) & (value < high);
	}
	pass->count += count;
	pass->under_low += under_low;
	pass->up_to_low += up_to_low;
	pass->up_to_high += up_to_high;
	pass->between_count = (size_t)(kept - pass->between);
	pass->spread = (struct fl_spread){ least, 0, most };
}

/* False if the quantile is outside the bounds. */
static bool run_pass(struct pass *pass, struct fl_series series, double parts, double whole)
{
	double values[FL_QUANTILE_BLOCK];

	pass->spread = (struct fl_spread){ INFINITY, 0, -INFINITY };
	for (uint32_t first = 0; first < series.end; first += FL_QUANTILE_BLOCK)
		take_block(pass, values,
			   series.fill(series.context, first,
				       FL_MIN(series.end - first, FL_QUANTILE_BLOCK), values));

	const size_t rank = FL_MIN((size_t)((double)pass->count * parts / whole), pass->count - 1);

	if (pass->count == 0)
		pass->spread = (struct fl_spread){ 0 };
	else if (rank < pass->up_to_low)
		pass->spread.quantile = pass->low;
	else if (rank - pass->up_to_low < pass->between_count)
		pass->spread.quantile =
			value_ranked(pass->between, pass->between_count, rank - pass->up_to_low);
	else
		pass->spread.quantile = pass->high;
	free(pass->between);
	return pass->count == 0 || (rank >= pass->under_low && rank < pass->up_to_high);
}

struct fl_spread fl_spread_of(struct fl_series series, double parts, double whole)
{
	const struct pass unbounded = { .low = -INFINITY, .high = INFINITY };
	struct pass pass = unbounded;

	guess_bounds(&pass, series, parts / whole);
	if (!run_pass(&pass, series, parts, whole)) {
		pass = unbounded;
		run_pass(&pass, series, parts, whole);
	}
	return pass.spread;
}
