/* The runner that does tasks on this machine, for fl-run and for a site. fl-trainer(7) is its
 * contract with the trainer.
 *
 * Every input must be in the store. A result's model is in the store too, checked against its
 * input, before the result is returned. The runner remembers no task that has ended. Trainers are
 * child processes; other tasks and the checks are done inside `next`. */
#pragma once
#include "flow/runner/attempt.h"
#include "flow/runner/runner.h"

/* FL_ENOINPUT if the trainer is no executable. *runner is NULL on failure. */
enum fl_code fl_local_runner_new(struct fl_runner **runner, const struct fl_local_options *options,
				 struct fl_error *err) FL_MUST_USE;
