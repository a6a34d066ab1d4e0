/* A run that is itself a trainer of another, outer run. Each of its rounds has the number of an
 * outer round and begins with that round's model, so its clients see what they would in the outer
 * run. */
#pragma once
#include "flow/coordinator/run.h"

fl_perform fl_step_take_task;

/* Append the report of a run's last complete round, as a trainer would give it, and a newline. */
enum fl_code fl_run_put_summary(struct fl_buffer *line, struct fl_state *state,
				const struct fl_plan *plan, struct fl_error *err) FL_MUST_USE;
