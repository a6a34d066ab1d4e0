/* Keeping a round's clients busy for longer. */
#pragma once
#include "select/round.h"

/* Lease those who have not reported for `length` from `time`. If one has gone to another round
 * since, or is removed, nothing is renewed and it is FL_ELATER: no client is leased twice. */
enum fl_code fl_lease_renew(struct fl_state *state, const struct fl_round *round, double time,
			    double length, struct fl_error *err) FL_MUST_USE;
