/* Ranks that disagree all fail, those that have yet to call too. So a quarrel stays in the group
 * for as long as its ranks would have waited, unless one of them starts afresh. */
#pragma once
#include "serve/collective/rank_slots.h"

/* Fail all who are seated and the `newcomer`, if any. The collective is freed. */
void fl_quarrel_start(struct fl_collective *collective, struct fl_participant *newcomer,
		      const struct fl_error *why);

enum fl_quarrel_verdict {
	FL_QUARREL_TAKES_IT,
	FL_QUARREL_PASSES,
	FL_QUARREL_ENDS, /* The group's list of collectives has changed. */
};

enum fl_quarrel_verdict fl_quarrel_meet(struct fl_collective *quarrel,
					struct fl_participant *member);
