/* The plain sum. Floats are added in double and rounded once; integers are exact. */
#include <math.h>
#include <string.h>

#include "reduce/kernel/kernels.h"
#include "reduce/tile.h"

static bool overflow_at(size_t element, struct fl_fault *fault)
{
	*fault = (struct fl_fault){ .kind = FL_FAULT_OVERFLOW, .element = element };
	return false;
}

static bool column_is_finite(const struct fl_tile *tile, size_t element)
{
	for (size_t r = 0; r < tile->n; r++)
		if (!isfinite(fl_dtype_load(tile->dtype, fl_tile_element(tile, r, element))))
			return false;
	return true;
}

/* Store sums that may not fit. Unless `wrap` is set, overflow of finite inputs is a fault. */
static bool store_with_care(const struct fl_tile *tile, const double *sums, struct fl_fault *fault)
{
	const size_t size = fl_dtype_size(tile->out_dtype);
	char element[8];

	for (size_t i = 0; i < tile->count; i++) {
		fl_dtype_store(tile->out_dtype, element, sums[i]);
		if (!tile->method->wrap && !isfinite(fl_dtype_load(tile->out_dtype, element)) &&
		    column_is_finite(tile, i))
			return overflow_at(i, fault);
		memcpy((char *)tile->out + i * size, element, size);
	}
	return true;
}

static bool float_sum(const struct fl_tile *tile, struct fl_fault *fault)
{
	const struct fl_kernels *kernels = fl_kernels();
	_Alignas(FL_VECTOR) double sums[FL_TILE];

	fl_add_rows(tile, NULL, sums);
	if (!kernels->fit(sums, tile->count, tile->out_dtype))
		return store_with_care(tile, sums, fault);
	kernels->narrow(tile->out, sums, tile->out_dtype, tile->count);
	return true;
}

static bool integer_sum(const struct fl_tile *tile, struct fl_fault *fault)
{
	const bool is_signed = fl_dtype_kind(tile->dtype) == FL_KIND_SIGNED;
	const size_t bits = tile->dtype == FL_BOOL ? 1 : 8 * fl_dtype_size(tile->dtype) - is_signed;
	const __int128 end = (__int128)1 << bits, least = is_signed ? -end : 0;
	uint64_t values[FL_TILE];
	__int128 sums[FL_TILE];

	memset(sums, 0, tile->count * sizeof(*sums));
	for (size_t r = 0; r < tile->n; r++) {
		fl_load_integers(values, tile->rows[r], tile->dtype, tile->count);
		for (size_t i = 0; i < tile->count; i++)
			sums[i] += is_signed ? (__int128)(int64_t)values[i] : (__int128)values[i];
	}
	for (size_t i = 0; i < tile->count; i++) {
		if (!tile->method->wrap && (sums[i] < least || sums[i] >= end))
			return overflow_at(i, fault);
		values[i] = (uint64_t)sums[i];
	}
	fl_store_integers(tile->out, values, tile->dtype, tile->count);
	return true;
}

bool fl_sum(const struct fl_tile *tile, struct fl_fault *fault)
{
	if (fl_dtype_is_float(tile->dtype))
		return fl_mean_quickly(tile, NULL, 1, float_sum, fault);
	return integer_sum(tile, fault);
}
