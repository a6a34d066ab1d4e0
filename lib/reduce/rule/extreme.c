/* min and max. A NaN in any input gives NaN, and -0 is less than 0. */
#include <math.h>
#include <string.h>

#include "reduce/kernel/kernels.h"
#include "reduce/tile.h"

/* As keys, NaNs sort beyond either infinity, so a NaN may show only in the opposite extreme. */
static void store_floats(const struct fl_tile *tile, const void *wanted, const void *opposite)
{
	const struct fl_kernels *kernels = fl_kernels();
	double values[FL_TILE], others[FL_TILE];

	kernels->widen(values, wanted, tile->dtype, tile->count);
	kernels->widen(others, opposite, tile->dtype, tile->count);
	if (kernels->fit(values, tile->count, FL_F64) &&
	    kernels->fit(others, tile->count, FL_F64)) {
		kernels->narrow(tile->out, values, tile->out_dtype, tile->count);
		return;
	}
	for (size_t i = 0; i < tile->count; i++)
		fl_dtype_store(tile->out_dtype,
			       (char *)tile->out + i * fl_dtype_size(tile->out_dtype),
			       isnan(others[i]) ? NAN : values[i]);
}

static bool extreme(const struct fl_tile *tile, bool greatest)
{
	const struct fl_kernels *kernels = fl_kernels();
	const size_t key_size = fl_dtype_size(tile->dtype), size = tile->count * key_size;
	const size_t padded = (size + FL_VECTOR - 1) / FL_VECTOR * FL_VECTOR;
	_Alignas(FL_VECTOR) char least[FL_TILE * 8], most[FL_TILE * 8], next[FL_TILE * 8];

	memset(next + size, 0, padded - size);
	fl_to_keys(next, tile->rows[0], tile->dtype, tile->count);
	memcpy(least, next, padded);
	memcpy(most, next, padded);
	for (size_t r = 1; r < tile->n; r++) {
		fl_to_keys(next, tile->rows[r], tile->dtype, tile->count);
		kernels->exchange(least, next, padded, key_size);
		kernels->exchange(next, most, padded, key_size);
	}
	fl_from_keys(least, tile->dtype, tile->count);
	fl_from_keys(most, tile->dtype, tile->count);
	if (fl_dtype_is_float(tile->dtype))
		store_floats(tile, greatest ? most : least, greatest ? least : most);
	else
		memcpy(tile->out, greatest ? most : least, size);
	return true;
}

bool fl_min(const struct fl_tile *tile, struct fl_fault *fault)
{
	return extreme(tile, false);
}

bool fl_max(const struct fl_tile *tile, struct fl_fault *fault)
{
	return extreme(tile, true);
}
