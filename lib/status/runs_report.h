/* The runs in a few lines, for people. */
#pragma once
#include "state/state.h"

/* Append each run with its sites, and what sites last told a server that uses this state.
 * A `run` leaves out the other runs and their sites. The state has been read whole. */
enum fl_code fl_runs_put(struct fl_buffer *text, struct fl_state *state, const char *run,
			 struct fl_error *err) FL_MUST_USE;
