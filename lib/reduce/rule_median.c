/* The middle value, or the mean of the two middle ones. */
#include "reduce/tile.h"

static bool take_middle(const struct fl_tile *sorted, struct fl_fault *fault)
{
	return fl_mean_of_middle(sorted, (sorted->n - 1) / 2, fault);
}

bool fl_median(const struct fl_tile *tile, struct fl_fault *fault)
{
	return fl_reduce_sorted(tile, take_middle, fault);
}
