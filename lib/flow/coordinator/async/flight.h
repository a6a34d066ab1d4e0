/* An asynchronous run's tasks in flight. Each has a slot, and is noted in the state before it is
 * sent, so that a restart submits it again under its old name. A task's name has its slot as the
 * step, and its number among the run's tasks as the term. */
#pragma once
#include "flow/coordinator/run.h"

fl_perform fl_step_load_flight;

void fl_flight_free(struct fl_flight *flight);
size_t fl_flight_count(const struct fl_flight *flight);

/* Put a task for this client, on the round's base, into a free slot. The state must be open for
 * writing. */
enum fl_code fl_flight_add(struct fl_run *run, const struct fl_pick *pick,
			   struct fl_error *err) FL_MUST_USE;
/* Submit the tasks that the runner does not have. */
enum fl_code fl_flight_submit(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
/* Abort a slot's task, and give its turn this outcome. */
void fl_flight_abort(struct fl_run *run, size_t slot, enum fl_outcome outcome, const char *reason);
/* Make each task that has an outcome a member of the round in hand, and free its slot. The state
 * must be open for writing. */
enum fl_code fl_flight_report(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
