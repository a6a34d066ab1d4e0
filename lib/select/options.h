/* How clients are to be chosen. */
#pragma once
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
