/* The middle value, or the mean of the two middle ones. */
#include "reduce/tile.h"

bool fl_median(const struct fl_tile *tile, struct fl_fault *fault)
{
	return fl_reduce_sorted(tile, (tile->n - 1) / 2, fl_mean, fault);
}
