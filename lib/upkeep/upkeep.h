/* The verbs of fl-state(1). Each takes a state outside any transaction, is safe beside other
 * commands, and leaves its result whole or not at all. */
#pragma once
#include "state/state.h"

/* Copy the state and what its runs need into `folder`. Append a record to `moved` for each run
 * whose folder does not lie beside the state. */
enum fl_code fl_state_backup(struct fl_state *state, const char *folder, struct fl_buffer *moved,
			     const struct fl_observer *observer, struct fl_error *err) FL_MUST_USE;

/* Write the state as it was when the round closed to `path`. */
enum fl_code fl_state_upto(struct fl_state *state, uint32_t round, const char *path,
			   const struct fl_observer *observer, struct fl_error *err) FL_MUST_USE;

/* Keep only the summary of all rounds but the last `keep`, and those that are still needed at
 * `time`. */
enum fl_code fl_state_compact(struct fl_state *state, uint32_t keep, double time,
			      struct fl_error *err) FL_MUST_USE;

/* Remove every trace of the clients, whose ids each end with a NUL. Append a record to `places` for
 * each other place that may hold some. */
enum fl_code fl_state_erase(struct fl_state *state, const struct fl_buffer *ids,
			    struct fl_buffer *places, const struct fl_observer *observer,
			    struct fl_error *err) FL_MUST_USE;
