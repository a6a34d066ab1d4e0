/* The loop that takes a run from what the state says to its end. */
#pragma once
#include "flow/runner/runner.h"
#include "flow/workflow/plan.h"

/* A run as a runner needs to know it. */
struct fl_run_context {
	const struct fl_plan *plan;
	uint64_t token; /* Random, and kept in the state: it tells apart runs of one name. */
	const struct fl_store *store; /* The coordinator's. */
	const char *folder; /* The plan's `out`, or one beside the state. */
	int stop; /* As in fl_coordinator_options. */
	double clock; /* Where a simulation had got to. */
};

struct fl_coordinator_options {
	const struct fl_plan *plan;
	struct fl_state *state;
	/* Called once, with the run locked and recorded. *run outlives the runner. */
	enum fl_code (*open_runner)(void *context, const struct fl_run_context *run,
				    struct fl_runner **runner, struct fl_error *err);
	void *context;
	int stop; /* When this is readable, the run stops with FL_ELATER. Or -1. */
	unsigned output_flags; /* enum fl_output_flags */
	const struct fl_observer *observer;
};

enum fl_code fl_coordinate(const struct fl_coordinator_options *options,
			   struct fl_error *err) FL_MUST_USE;
