/* Choosing clients one at a time, for tasks that do not begin or end with a round. The options'
 * `k` is how many such tasks there are at once. The state must be open for writing. */
#pragma once
#include "select/options.h"

/* Open the next round, with no members yet. It is the run's round `place`, from 1, and is to gather
 * `cohort` reports. Oort takes one step for each k of those. */
enum fl_code fl_round_open_empty(struct fl_state *state, const struct fl_select_options *options,
				 uint32_t place, uint32_t cohort, struct fl_error *err) FL_MUST_USE;

struct fl_single_draws {
	uint32_t round; /* The open one. */
	uint32_t task; /* How many draws the run has made before. */
	const char *const *busy; /* The ids that may not be chosen. */
	size_t busy_count;
	struct fl_pick *picks; /* Room for `count`. */
	uint32_t count; /* How many are wanted, and afterwards how many there are. */
};

/* Make the draws. They are not recorded. */
enum fl_code fl_select_singly(struct fl_state *state, const struct fl_select_options *options,
			      struct fl_single_draws *draws, struct fl_error *err) FL_MUST_USE;
