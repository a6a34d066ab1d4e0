/* The mean without the floor(trim x n) least and greatest values. */
#include "base/memory.h"
#include "reduce/tile.h"

bool fl_trimmed(const struct fl_tile *tile, struct fl_fault *fault)
{
	const size_t dropped = (size_t)(tile->method->trim * (double)tile->n);

	return fl_reduce_sorted(tile, FL_MIN(dropped, (tile->n - 1) / 2), fl_mean, fault);
}
