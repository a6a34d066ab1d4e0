/* The state in a few lines, for people. */
#pragma once
#include "state/state.h"

/* Append the clients, the settings and the last rounds of a state that has been read whole. */
enum fl_code fl_summary_put(struct fl_buffer *text, struct fl_state *state, double time,
			    struct fl_error *err) FL_MUST_USE;
