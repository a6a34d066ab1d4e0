/* Order statistics. Every type sorts as signed integer keys of its own width, and a sorting
 * network exchanges whole rows, so each instruction works on many columns and none branches. */
#include <stdlib.h>

#include "base/memory.h"
#include "reduce/kernel/kernels.h"
#include "reduce/tile.h"

#define BUFFER_SIZE ((size_t)24 << 10) /* It should stay in the first-level cache. */
#define CACHE_LINE 64

/* Inverting all but the sign of a negative float, or the top bit of an unsigned integer, gives
 * a key; and doing it again gives the element. */
static const struct fl_key_masks masks[FL_DTYPE_COUNT] = {
	[FL_F64] = { 0x8000000000000000, .headroom = 0x0010000000000000, 63 },
	[FL_F32] = { 0x8000000080000000, .headroom = 0x0080000000800000, 31 },
	[FL_F16] = { 0x8000800080008000, .headroom = 0x0400040004000400, 15 },
	[FL_BF16] = { 0x8000800080008000, .headroom = 0x0080008000800080, 15 },
	[FL_F8_E4M3] = { 0x8080808080808080, .headroom = 0x0101010101010101, 7 },
	[FL_F8_E5M2] = { 0x8080808080808080, .headroom = 0x0404040404040404, 7 },
	[FL_U64] = { .unsigned_tops = 0x8000000000000000 },
	[FL_U32] = { .unsigned_tops = 0x8000000080000000 },
	[FL_U16] = { .unsigned_tops = 0x8000800080008000 },
	[FL_U8] = { .unsigned_tops = 0x8080808080808080 },
};

bool fl_to_keys(void *keys, const void *row, enum fl_dtype dtype, size_t count)
{
	if (dtype != FL_BOOL)
		return fl_kernels()->flip(keys, row, count * fl_dtype_size(dtype), &masks[dtype]);
	for (size_t i = 0; i < count; i++)
		((uint8_t *)keys)[i] = ((const uint8_t *)row)[i] != 0;
	return true;
}

void fl_from_keys(void *keys, enum fl_dtype dtype, size_t count)
{
	fl_kernels()->flip(keys, keys, count * fl_dtype_size(dtype), &masks[dtype]);
}

/* Rows lie an odd number of cache lines apart, so that a column spreads over the cache's sets. */
static void lay_out(struct fl_row_buffer *buffer, size_t n, size_t row_size)
{
	buffer->stride = ((row_size + CACHE_LINE - 1) / CACHE_LINE | 1) * CACHE_LINE;
	if (buffer->capacity < n * buffer->stride) {
		buffer->capacity = n * buffer->stride;
		free(buffer->memory);
		buffer->memory = fl_alloc(buffer->capacity + CACHE_LINE, 1);
		buffer->cells = buffer->memory + -(uintptr_t)buffer->memory % CACHE_LINE;
	}
	if (!buffer->rows)
		buffer->rows = fl_alloc(n, sizeof(*buffer->rows));
	for (size_t r = 0; r < n; r++)
		buffer->rows[r] = fl_row_buffer_row(buffer, r);
}

/* Sort the keys of `count` columns from `first` on. False if an element is not finite. */
static bool sort_part(const struct fl_tile *tile, size_t first, size_t count)
{
	const size_t key_size = fl_dtype_size(tile->dtype);
	const size_t padded = (count * key_size + FL_VECTOR - 1) / FL_VECTOR * FL_VECTOR;
	bool is_finite = true;

	for (size_t r = 0; r < tile->n; r++)
		is_finite &= fl_to_keys(fl_row_buffer_row(tile->buffer, r),
					(const char *)tile->rows[r] + first * key_size, tile->dtype,
					count);
	fl_kernels()->sort(tile->buffer->cells, tile->buffer->stride, tile->n, padded, key_size);
	return is_finite;
}

bool fl_reduce_sorted(const struct fl_tile *tile, size_t dropped,
		      bool (*finish)(const struct fl_tile *sorted, struct fl_fault *fault),
		      struct fl_fault *fault)
{
	const size_t key_size = fl_dtype_size(tile->dtype);
	struct fl_tile sorted = *tile;
	size_t columns = FL_TILE;

	while (columns * key_size > FL_NARROWEST_ROW && columns * key_size * tile->n > BUFFER_SIZE)
		columns /= 2;
	lay_out(tile->buffer, tile->n, FL_MIN(columns, tile->count) * key_size);
	sorted.rows = tile->buffer->rows + dropped;
	sorted.n = tile->n - 2 * dropped;
	for (size_t first = 0; first < tile->count; first += columns) {
		sorted.count = FL_MIN(tile->count - first, columns);
		sorted.out = (char *)tile->out + first * fl_dtype_size(tile->out_dtype);
		if (!sort_part(tile, first, sorted.count) &&
		    !fl_all_sound(tile->dtype, tile->rows, tile->n, tile->count, fault))
			return false;
		for (size_t r = 0; r < sorted.n; r++)
			fl_from_keys(fl_row_buffer_row(tile->buffer, dropped + r), tile->dtype,
				     sorted.count);
		if (!finish(&sorted, fault))
			return false;
	}
	return true;
}

/* The middle value, or the mean of the two middle ones. */
bool fl_median(const struct fl_tile *tile, struct fl_fault *fault)
{
	return fl_reduce_sorted(tile, (tile->n - 1) / 2, fl_mean, fault);
}

/* The mean without the floor(trim x n) least and greatest values. */
bool fl_trimmed(const struct fl_tile *tile, struct fl_fault *fault)
{
	const size_t dropped = (size_t)(tile->method->trim * (double)tile->n);

	return fl_reduce_sorted(tile, FL_MIN(dropped, (tile->n - 1) / 2), fl_mean, fault);
}
