/* One collective, from its first call to its commit.
 *
 * Ranks take seats until all are there, or a quorum and its grace. Those seated then take part in
 * a transfer. If one of them leaves before its last step, the transfer is dropped, and the rest
 * wait again. Ranks that come during a transfer are seated too: they take part in the next, or
 * are given the stored result. */
#pragma once
#include "serve/collective/rank_slots.h"

/* Seat the member, or fail it. Without a `collective`, it opens one in the group. */
void fl_collective_join(struct fl_group *group, struct fl_collective *collective,
			struct fl_participant *member);
