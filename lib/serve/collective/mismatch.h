/* Ranks that disagree all fail, those that have yet to call too. So a quarrel stays in the group
 * for as long as its ranks would have waited, unless one of them starts afresh. */
#pragma once
#include "serve/collective/rank_slots.h"

/* Fail all who are seated and the `newcomer`, if any. The collective is freed. */
void fl_mismatch_start(struct fl_collective *collective, struct fl_participant *newcomer,
		       const struct fl_error *why);

enum fl_mismatch_outcome {
	FL_MISMATCH_TAKES_CALL,
	FL_MISMATCH_IGNORES_CALL,
	FL_MISMATCH_IS_OVER, /* The group's list of collectives has changed. */
};

enum fl_mismatch_outcome fl_mismatch_offer(struct fl_collective *mismatch,
					   struct fl_participant *member);
