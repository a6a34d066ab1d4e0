/* The weighted mean: sum(w x) / sum(w), added in double in the inputs' order and rounded once. */
#include <math.h>

#include "base/memory.h"
#include "reduce/kernels.h"
#include "reduce/tile.h"

#define ROWS_AT_ONCE 16 /* As many streams as prefetchers follow. */

void fl_add_rows(const struct fl_tile *tile, const double *weights, double *sums)
{
	static const double ones[ROWS_AT_ONCE] = { 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1 };
	const struct fl_kernels *kernels = fl_kernels();

	/* Adding to -0 changes nothing, where adding to 0 would lose the sign of a -0. */
	for (size_t i = 0; i < tile->count; i += 8)
		for (size_t lane = 0; lane < 8; lane++)
			sums[i + lane] = -0.0;
	for (size_t r = 0; r < tile->n; r += ROWS_AT_ONCE)
		kernels->add_rows(sums, tile->rows + r, weights ? weights + r : ones,
				  FL_MIN(tile->n - r, ROWS_AT_ONCE), tile->dtype, 0, tile->count);
}

/* The mean of finite values is finite even where their sum is not, so add them scaled down. */
static double mean_of_huge(const struct fl_tile *tile, size_t element, double total)
{
	double sum = 0;

	for (size_t r = 0; r < tile->n; r++) {
		const double value = fl_dtype_load(tile->dtype, fl_tile_element(tile, r, element));

		sum += (tile->weights ? tile->weights->scaled[r] : 1) * (value * 0x1p-32);
	}
	return sum / total * 0x1p32;
}

static void bring_into_range(const struct fl_tile *tile, double *means, double total)
{
	const double limit = fl_largest_finite(tile->out_dtype);

	for (size_t i = 0; i < tile->count; i++) {
		if (!isfinite(means[i]))
			means[i] = mean_of_huge(tile, i, total);
		means[i] = fmax(-limit, fmin(means[i], limit));
	}
}

static bool float_mean(const struct fl_tile *tile, struct fl_fault *fault)
{
	const struct fl_kernels *kernels = fl_kernels();
	const double total = tile->weights ? tile->weights->total : (double)tile->n;
	_Alignas(FL_VECTOR) double means[FL_TILE];

	fl_add_rows(tile, tile->weights ? tile->weights->scaled : NULL, means);
	if (total != 1)
		kernels->divide(means, tile->count, total);
	/* A NaN or an infinity in any row shows in the sum, whatever its weight. */
	if (!kernels->fit(means, tile->count, tile->out_dtype)) {
		if (!fl_all_finite(tile->dtype, tile->rows, tile->n, tile->count, fault))
			return false;
		bring_into_range(tile, means, total);
	}
	kernels->narrow(tile->out, means, tile->out_dtype, tile->count);
	return true;
}

bool fl_mean(const struct fl_tile *tile, struct fl_fault *fault)
{
	if (fl_dtype_is_float(tile->dtype))
		return float_mean(tile, fault);
	fl_integer_mean(tile);
	return true;
}
