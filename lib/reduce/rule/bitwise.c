/* and, or and xor. Any BOOL that is not 0 counts as 1. */
#include <string.h>

#include "reduce/kernel/kernels.h"
#include "reduce/tile.h"

static void load_row(uint64_t *words, const struct fl_tile *tile, size_t row, size_t size)
{
	unsigned char *bytes = (unsigned char *)words;

	words[(size - 1) / 8] = 0;
	memcpy(bytes, tile->rows[row], size);
	for (size_t i = 0; tile->dtype == FL_BOOL && i < size; i++)
		bytes[i] = bytes[i] != 0;
}

FL_INLINE bool combine(const struct fl_tile *tile, char operation)
{
	const size_t size = tile->count * fl_dtype_size(tile->dtype);
	uint64_t result[FL_TILE], next[FL_TILE];

	load_row(result, tile, 0, size);
	for (size_t r = 1; r < tile->n; r++) {
		load_row(next, tile, r, size);
		for (size_t i = 0; i * 8 < size; i++)
			if (operation == '&')
				result[i] &= next[i];
			else if (operation == '|')
				result[i] |= next[i];
			else
				result[i] ^= next[i];
	}
	memcpy(tile->out, result, size);
	return true;
}

bool fl_and(const struct fl_tile *tile, struct fl_fault *fault)
{
	return combine(tile, '&');
}

bool fl_or(const struct fl_tile *tile, struct fl_fault *fault)
{
	return combine(tile, '|');
}

bool fl_xor(const struct fl_tile *tile, struct fl_fault *fault)
{
	return combine(tile, '^');
}
