/* The state in a few lines. Call fl_state_read_whole first. */
#pragma once
#include "state/state.h"

/* Append the clients, the settings and the last rounds, for people. A `run` narrows the rounds. */
enum fl_code fl_summary_put(struct fl_buffer *text, struct fl_state *state, const char *run,
			    double time, struct fl_error *err) FL_MUST_USE;
/* Append the counts of clients, samples and rounds as fields. */
enum fl_code fl_summary_put_fields(struct fl_buffer *line, struct fl_state *state, double time,
				   struct fl_error *err) FL_MUST_USE;
