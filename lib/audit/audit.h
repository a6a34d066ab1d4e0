/* Checking the signed histories in a state, as fl-audit(1) describes it. */
#pragma once
#include "state/state.h"

struct fl_audit_options {
	const char *authority; /* The path of the CA's certificate. */
	const char *run; /* NULL: every signed run. */
	const char *out, *site; /* The run's folder, and a site's. Either may be NULL. */
	bool recomputes;
	const struct fl_observer *observer;
};

/* Append a summary of each run whose history holds. The first fault is FL_EDATA, and a round that
 * cannot be recomputed FL_NO. */
enum fl_code fl_audit(struct fl_state *state, const struct fl_audit_options *options,
		      struct fl_buffer *summary, struct fl_error *err) FL_MUST_USE;
