/* A sample gives two bounds that very likely enclose the quantile. One pass counts what lies
 * outside them or on them, and keeps the little that lies between. If the sample misled, the
 * pass is made again without bounds. */
#include "select/policy/quantile.h"

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/random.h"

#define SAMPLE_RUNS 2048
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
		double values[RUN_LENGTH];

		series.fill(series.context, run * stride + shift, RUN_LENGTH, values);
		for (size_t i = 0; i < RUN_LENGTH; i++)
			if (!isnan(values[i]))
				sample[count++] = values[i];
	}

	const double centre = (double)count * share;
	const double margin = 4 * sqrt(centre * (1 - share)) + 2 * RUN_LENGTH;

	if (centre - margin > 0)
		pass->low = value_ranked(sample, count, (size_t)(centre - margin));
	if (centre + margin < (double)count)
		pass->high = value_ranked(sample, count, (size_t)(centre + margin));
}

static void take_notable(struct pass *pass, double value)
{
	pass->spread.least = FL_MIN(pass->spread.least, value);
	pass->spread.most = FL_MAX(pass->spread.most, value);
	if (pass->low < value && value < pass->high)
		pass->between[pass->between_count++] = value;
}

/* The first loop has no branch, so that it runs on vectors, and marks the few values that need
 * a closer look. No comparison holds for NaN. */
FL_ALSO_AVX2 static void take_block(struct pass *pass, const double *values, size_t count)
{
	const double low = pass->low, high = pass->high;
	const double least = pass->spread.least, most = pass->spread.most;
	size_t known = 0, under_low = 0, up_to_low = 0, up_to_high = 0;

	pass->between = fl_grow(pass->between, &pass->capacity, pass->between_count + count,
				sizeof(double));
	for (size_t first = 0; first < count; first += 64) {
		uint64_t notable = 0;

		for (size_t i = 0, end = FL_MIN(64, count - first); i < end; i++) {
			const double value = values[first + i];

			known += !isnan(value);
			under_low += value < low;
			up_to_low += value <= low;
			up_to_high += value <= high;
			notable |= (uint64_t)(((low < value) & (value < high)) | (value < least) |
					      (value > most))
				   << i;
		}
		for (; notable; notable &= notable - 1)
			take_notable(pass, values[first + (size_t)__builtin_ctzll(notable)]);
	}
	pass->count += known;
	pass->under_low += under_low;
	pass->up_to_low += up_to_low;
	pass->up_to_high += up_to_high;
}

/* False if the quantile is outside the bounds. */
static bool run_pass(struct pass *pass, struct fl_series series, double parts, double whole)
{
	double values[FL_QUANTILE_BLOCK];

	pass->spread = (struct fl_spread){ INFINITY, 0, -INFINITY };
	for (uint32_t first = 0, count; first < series.end; first += count) {
		count = FL_MIN(series.end - first, FL_QUANTILE_BLOCK);
		series.fill(series.context, first, count, values);
		take_block(pass, values, count);
	}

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
