/* What the rules see. The reducer cuts a block into tiles that stay in the first-level cache. */
#pragma once
#include "reduce/fault.h"
#include "reduce/rule/rule.h"
#include "reduce/weights.h"

#define FL_TILE 512 /* Elements, at most. */

/* Room for rows that a rule rearranges. Zeroed, it is empty. */
struct fl_row_buffer {
	char *memory, *cells; /* `cells` is the first cache line within `memory`. */
	size_t capacity, stride;
	const void **rows;
};

static inline char *fl_row_buffer_row(const struct fl_row_buffer *buffer, size_t row)
{
	return buffer->cells + row * buffer->stride;
}

/* The same stretch of elements from each input. A row is one input's elements. */
struct fl_tile {
	const struct fl_method *method;
	const struct fl_weights *weights; /* NULL: equal. */
	struct fl_row_buffer *buffer;
	enum fl_dtype dtype, out_dtype; /* Equal, or out_dtype is F64 for a float dtype. */
	const void *const *rows;
	size_t n, count; /* Rows, and elements in each. */
	void *out; /* It may be a row, so read an element of every row before writing it. */
};

static inline const void *fl_tile_element(const struct fl_tile *tile, size_t row, size_t element)
{
	return (const char *)tile->rows[row] + element * fl_dtype_size(tile->dtype);
}

/* The weighted sums of float rows, in the rows' order. NULL weights are all 1. `sums` has room
 * for FL_TILE. */
void fl_add_rows(const struct fl_tile *tile, const double *weights, double *sums);
/* Write those sums / `divisor` with quick_mean as far as it goes, and the rest with `fallback`. */
bool fl_mean_quickly(const struct fl_tile *tile, const double *weights, double divisor,
		     bool (*fallback)(const struct fl_tile *tile, struct fl_fault *fault),
		     struct fl_fault *fault);
/* The weighted mean of integer rows, exact before its one rounding. */
void fl_integer_mean(const struct fl_tile *tile);

/* Sort each column into tile->buffer, and reduce all but its first and last `dropped` values with
 * `finish`, which may change the buffer and is given only what fl_all_sound passes. */
bool fl_reduce_sorted(const struct fl_tile *tile, size_t dropped,
		      bool (*finish)(const struct fl_tile *sorted, struct fl_fault *fault),
		      struct fl_fault *fault);
/* Copy a row as keys, which compare as signed integers do. Returns whether it is all finite. */
bool fl_to_keys(void *keys, const void *row, enum fl_dtype dtype, size_t count);
/* Turn keys back into elements, in place. */
void fl_from_keys(void *keys, enum fl_dtype dtype, size_t count);

bool fl_mean(const struct fl_tile *tile, struct fl_fault *fault);
bool fl_sum(const struct fl_tile *tile, struct fl_fault *fault);
bool fl_min(const struct fl_tile *tile, struct fl_fault *fault);
bool fl_max(const struct fl_tile *tile, struct fl_fault *fault);
bool fl_and(const struct fl_tile *tile, struct fl_fault *fault);
bool fl_or(const struct fl_tile *tile, struct fl_fault *fault);
bool fl_xor(const struct fl_tile *tile, struct fl_fault *fault);
bool fl_median(const struct fl_tile *tile, struct fl_fault *fault);
bool fl_trimmed(const struct fl_tile *tile, struct fl_fault *fault);
bool fl_bulyan(const struct fl_tile *tile, struct fl_fault *fault);
