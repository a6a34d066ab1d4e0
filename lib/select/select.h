/* Choosing a round's cohort, and recording it. */
#pragma once
#include "select/options.h"
#include "select/round.h"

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
