/* The runner with a virtual clock. Training is real, but takes as long as the registry's timing
 * model says, with all clients at work side by side. One that is offline when it would finish has
 * dropped out. Everything else takes no time. */
#pragma once
#include "flow/runner/runner.h"
#include "state/state.h"

/* It takes over `worker`, which does the tasks. `state` is only read, as it was last committed. */
struct fl_runner *fl_simulated_runner_new(struct fl_runner *worker, struct fl_state *state,
					  double clock);
