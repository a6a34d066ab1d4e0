/* The coordinator takes a run from what the state says to its end. It asks the plan's workflow for
 * the next steps, performs and records them, and asks again. */
#pragma once
#include "flow/runner/runner.h"

struct fl_coordinator_options {
	const struct fl_plan *plan;
	struct fl_state *state;
	/* Called once, after the run is locked and recorded. *run outlives the runner. */
	enum fl_code (*open_runner)(void *context, const struct fl_run_context *run,
				    struct fl_runner **runner, struct fl_error *err);
	void *context;
	int stop; /* When this descriptor is readable, the run stops with FL_ELATER. May be -1. */
	unsigned output_flags; /* enum fl_output_flags */
	const struct fl_observer *observer;
};

enum fl_code fl_coordinate(const struct fl_coordinator_options *options,
			   struct fl_error *err) FL_MUST_USE;
