/* The weighted mean: sum(w x) / sum(w), added in double in the inputs' order and rounded once. */
#include <math.h>

#include "base/memory.h"
#include "reduce/kernel/kernels.h"
#include "reduce/tile.h"

#define ROWS_AT_ONCE 16 /* About as many streams as a CPU's prefetcher follows. */

static const double ones[ROWS_AT_ONCE] = { 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1 };

bool fl_mean_quickly(const struct fl_tile *tile, const double *weights, double divisor,
		     bool (*fallback)(const struct fl_tile *tile, struct fl_fault *fault),
		     struct fl_fault *fault)
{
	const struct fl_kernels *kernels = fl_kernels();
	const void *rows[ROWS_AT_ONCE];
	struct fl_tile rest = *tile;

	if (!kernels->quick_mean || tile->n > ROWS_AT_ONCE || tile->dtype != tile->out_dtype)
		return fallback(tile, fault);

	const size_t done = kernels->quick_mean(tile->out, tile->rows, weights ? weights : ones,
						tile->n, tile->dtype, tile->count, divisor);

	if (done == tile->count)
		return true;
	for (size_t r = 0; r < tile->n; r++)
		rows[r] = fl_tile_element(tile, r, done);
	rest.rows = rows;
	rest.count -= done;
	rest.out = (char *)tile->out + done * fl_dtype_size(tile->dtype);
	if (fallback(&rest, fault))
		return true;
	fault->element += done;
	return false;
}

void fl_add_rows(const struct fl_tile *tile, const double *weights, double *sums)
{
	const struct fl_kernels *kernels = fl_kernels();

	/* Adding to -0 changes nothing, where adding to 0 would lose the sign of a -0. */
	for (size_t i = 0; i < tile->count; i += 8)
#pragma GCC unroll 8
		for (size_t lane = 0; lane < 8; lane++)
			sums[i + lane] = -0.0;
	for (size_t r = 0; r < tile->n; r += ROWS_AT_ONCE)
		kernels->add_rows(sums, tile->rows + r, weights ? weights + r : ones,
				  FL_MIN(tile->n - r, ROWS_AT_ONCE), tile->dtype, 0, tile->count);
}

static const double *weights_of(const struct fl_tile *tile)
{
	return tile->weights ? tile->weights->scaled : NULL;
}

static double total_of(const struct fl_tile *tile)
{
	return tile->weights ? tile->weights->total : (double)tile->n;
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

/* Store means that may not fit, of rows that are finite but for infinities that they all have. */
static void store_with_care(const struct fl_tile *tile, double *means, double total)
{
	const double limit = fl_largest_finite(tile->out_dtype);

	for (size_t i = 0; i < tile->count; i++) {
		const double first = fl_dtype_load(tile->dtype, fl_tile_element(tile, 0, i));

		if (!isfinite(means[i]) && !isinf(first))
			means[i] = mean_of_huge(tile, i, total);
		fl_dtype_store(tile->out_dtype,
			       (char *)tile->out + i * fl_dtype_size(tile->out_dtype),
			       isinf(first) ? first : fmax(-limit, fmin(means[i], limit)));
	}
}

static bool float_mean(const struct fl_tile *tile, struct fl_fault *fault)
{
	const struct fl_kernels *kernels = fl_kernels();
	const double total = total_of(tile);
	_Alignas(FL_VECTOR) double means[FL_TILE];

	fl_add_rows(tile, weights_of(tile), means);
	if (total != 1)
		kernels->divide(means, tile->count, total);
	/* A NaN or an infinity in any row shows in the sum, whatever its weight. */
	if (kernels->fit(means, tile->count, tile->out_dtype))
		kernels->narrow(tile->out, means, tile->out_dtype, tile->count);
	else if (fl_all_sound(tile->dtype, tile->rows, tile->n, tile->count, fault))
		store_with_care(tile, means, total);
	else
		return false;
	return true;
}

bool fl_mean(const struct fl_tile *tile, struct fl_fault *fault)
{
	if (fl_dtype_is_float(tile->dtype))
		return fl_mean_quickly(tile, weights_of(tile), total_of(tile), float_mean, fault);
	fl_integer_mean(tile);
	return true;
}
