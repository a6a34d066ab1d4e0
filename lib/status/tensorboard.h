/* A state's final rounds as an event file of TensorBoard. */
#pragma once
#include "rounds/query.h"
#include "state/state.h"

/* All that the file should hold. Start with zeros, and free `bytes` at the end. */
struct fl_events {
	struct fl_buffer bytes;
	size_t count; /* Of the rounds in it. */
	uint32_t last; /* The number of the last. */
	struct fl_mark mark; /* Where the log ended when they were read. */
};

/* Bring the events up to date with a state that has been read whole. */
enum fl_code fl_events_gather(struct fl_events *events, struct fl_state *state,
			      const struct fl_status_query *query,
			      struct fl_error *err) FL_MUST_USE;
/* Make them the contents of the event file under `root`, in the folder for this state and query. */
enum fl_code fl_events_write(const struct fl_events *events, const char *root,
			     const char *state_path, const struct fl_status_query *query,
			     struct fl_error *err) FL_MUST_USE;
