/* When ranks disagree about a call, all fail, even those that have yet to call. A mismatch stays in
 * the group to tell them, for as long as they would have waited or until one starts afresh. */
#pragma once
#include "serve/collective/rank_slots.h"

/* Fail the collective's members and the `newcomer`, and replace the collective with a mismatch. */
void fl_mismatch_start(struct fl_collective *collective, struct fl_participant *newcomer,
		       const struct fl_error *why);

enum fl_mismatch_outcome {
	FL_MISMATCH_TAKES_CALL,
	FL_MISMATCH_IGNORES_CALL,
	FL_MISMATCH_IS_OVER, /* A rank has started afresh. The caller must end the mismatch. */
};

/* Offer it a new call with the same seq. It takes the call if that rank has not been told. */
enum fl_mismatch_outcome fl_mismatch_offer(struct fl_collective *mismatch,
					   struct fl_participant *member);
