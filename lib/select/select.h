/* Choosing a round's cohort, and recording it. */
#pragma once
#include "select/round.h"
#include "select/settings.h"
#include "select/testing.h"

#define FL_TASK_TIME_AUTO (-1.0)

/* Zero means "not given" throughout. */
struct fl_select_options {
	/* The cohort's size comes from one of these six. With none, it is all the eligible. */
	const struct fl_buffer *given; /* The cohort itself: ids that each end with a NUL. */
	uint32_t k;
	double fraction;
	double sample_rate; /* Each client's own chance. The cohort may then be empty. */
	double deviation, confidence;
	struct fl_demand *demands; /* With these, k is the most that may be chosen. */
	size_t demand_count;

	const char *given_by; /* Where `given` came from, for messages. */
	uint32_t min;
	double overcommit;
	double task_time; /* The seconds that each client will be given, or FL_TASK_TIME_AUTO. */

	uint32_t round; /* With neither `round` nor `key`, the next round is drawn. */
	const char *key;
	double lease;

	struct fl_filter filter;
	struct fl_assignments assignments;
	double time; /* Always needed: the clock of availability and leases. */
	uint64_t seed;
	bool has_seed, is_dry_run;
	bool is_redraw; /* Draw a new round, which takes over the key from the old one. */
};

/* Draw the round that the options name, or load it if it is already drawn. Too few clients are
 * FL_ELATER. The state must be open for writing, unless it is a dry run. Always free *round. */
enum fl_code fl_select(struct fl_state *state, const struct fl_select_options *options,
		       struct fl_round *round, const struct fl_observer *observer,
		       struct fl_error *err) FL_MUST_USE;

/* Append the record of each client that a draw could choose, in the order of their ids, as
 * fl-register lists it. Too few clients are FL_ELATER. */
enum fl_code fl_select_candidates(struct fl_state *state, const struct fl_select_options *options,
				  struct fl_buffer *lines, struct fl_error *err) FL_MUST_USE;

/* Make the draw without recording it, and visit a record for each eligible client. */
enum fl_code fl_select_explain(struct fl_state *state, const struct fl_select_options *options,
			       void (*visit)(void *context, const struct fl_record *record),
			       void *context, const struct fl_observer *observer,
			       struct fl_error *err) FL_MUST_USE;
