/* Checking the signed histories in a state, as fl-audit(1) describes it. */
#pragma once
#include "audit/options.h"
#include "state/state.h"

/* Append a summary of each run whose history holds. The first fault is FL_EDATA, and a round that
 * cannot be recomputed FL_NO. */
enum fl_code fl_audit(struct fl_state *state, const struct fl_audit_options *options,
		      struct fl_buffer *summary, struct fl_error *err) FL_MUST_USE;
