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
/* Fail whoever is seated, and free it. */
void fl_collective_fail(struct fl_collective *collective, const struct fl_error *why);
/* For the transfer, after its last step. */
void fl_collective_commit(struct fl_collective *collective, const struct fl_receipt *receipt);

/* Send a member whose call is checked where it belongs: a collective, a quarrel or a replay. */
void fl_group_route(struct fl_group *group, struct fl_participant *member);
