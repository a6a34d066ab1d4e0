/* Oort's pacer: what carries from one draw to the next. It is kept in the `round` lines. */
#pragma once
#include "select/policy/policy.h"

struct fl_pacer {
	uint32_t step; /* The number of this draw among Oort's, from 1. */
	double exploration; /* The share of the cohort that goes to the untried. */
	double utility; /* The mean reward of those that the last draw exploited. */
	double threshold; /* The percentile of durations past which clients are penalised. */
};

/* Take one step on from the last of Oort's draws, and add the result to the draw's figures. */
enum fl_code fl_pacer_advance(struct fl_pacer *pacer, struct fl_draw *draw,
			      struct fl_error *err) FL_MUST_USE;
/* Stay at the last step, as a single draw does. */
void fl_pacer_resume(struct fl_pacer *pacer, const struct fl_draw *draw);
