/* The runner with a virtual clock. Training is real, but counts as taking as long as the registry's
 * timing model says, with all clients at work side by side. A client that is offline when it would
 * finish has dropped out. Other tasks take no time. */
#pragma once
#include "flow/runner/runner.h"
#include "state/state.h"

/* The runner takes over `worker`, which does the tasks. It only reads `state`, as last
 * committed. */
struct fl_runner *fl_simulated_runner_new(struct fl_runner *worker, struct fl_state *state,
					  double clock);
