/* One collective, from its first call to its commit.
 *
 * Calls fill the ranks' slots until all are present, or a quorum is and its grace has passed. Those
 * present then take part in a transfer. If one leaves before the last step, the transfer is dropped
 * and the rest wait again. A rank that comes during a transfer gets its slot too: it takes part in
 * the next transfer, or is given the stored result. */
#pragma once
#include "serve/collective/rank_slots.h"

/* Give the member its slot, or fail it. If `collective` is NULL, open one in the group. */
void fl_collective_join(struct fl_group *group, struct fl_collective *collective,
			struct fl_participant *member);
