/* The runner with a virtual clock. Training is real, but counts as taking as long as the registry's
 * timing model says, with all clients at work side by side. A client that is offline when it would
 * finish has dropped out. Other tasks take no time. */
#pragma once
#include "flow/runner/runner.h"
#include "state/state.h"

/* How long a client takes to train. FL_EDATA if the registry does not say. */
enum fl_code fl_simulated_duration(struct fl_tables *tables, const char *id, double *duration,
				   struct fl_error *err) FL_MUST_USE;

/* Wrap *runner, which is to do the tasks, in a simulation that takes its place. The caller frees
 * that, on failure too. `state` is only read, as it was last committed. */
enum fl_code fl_simulate(struct fl_runner **runner, const struct fl_run_context *run,
			 struct fl_state *state, struct fl_error *err) FL_MUST_USE;
