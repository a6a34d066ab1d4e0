/* Drawing clients from those that are present, once there are enough. */
#pragma once
#include "flow/coordinator/run.h"

/* Without a server, naming a site is enough to make it a client. This registers them once, in a
 * state that is open for writing. */
enum fl_code fl_run_register_sites(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
/* Load the round that `select` names. If it is yet to be drawn, first wait for enough clients, and
 * refuse a cohort that would give more than `most_updates`, unless that is 0. */
enum fl_code fl_run_select(struct fl_run *run, struct fl_select_options select, size_t most_updates,
			   struct fl_round *round, struct fl_error *err) FL_MUST_USE;
/* Wait and refuse in the same way, but record no round. */
enum fl_code fl_run_await_cohort(struct fl_run *run, struct fl_select_options select,
				 size_t most_updates, struct fl_error *err) FL_MUST_USE;
/* Do `work` in a transaction, with the plan's options narrowed to the clients now present. */
typedef enum fl_code fl_drawing(struct fl_run *run, struct fl_select_options select,
				struct fl_error *err);
enum fl_code fl_run_draw(struct fl_run *run, fl_drawing *work, struct fl_error *err) FL_MUST_USE;
