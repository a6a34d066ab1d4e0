/* The mean without the floor(trim x n) least and greatest values. */
#include "base/memory.h"
#include "reduce/tile.h"

static bool drop_ends(const struct fl_tile *sorted, struct fl_fault *fault)
{
	const size_t dropped = (size_t)(sorted->method->trim * (double)sorted->n);

	return fl_mean_of_middle(sorted, FL_MIN(dropped, (sorted->n - 1) / 2), fault);
}

bool fl_trimmed(const struct fl_tile *tile, struct fl_fault *fault)
{
	return fl_reduce_sorted(tile, drop_ends, fault);
}
