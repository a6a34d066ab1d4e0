/* What a round asks each hook, and what it does with the answer. No transaction may be open. */
#pragma once
#include "flow/coordinator/run.h"

/* Put the plan of the next round in force: the one that was given, with the parameters of --before.
 * Its answer is recorded at once. */
enum fl_code fl_steer_before(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
/* Put the plan that was given back in force. */
void fl_steer_reset(struct fl_run *run);
/* Have --select choose among the records of the `eligible`. Each of its `ids` ends with a NUL. */
enum fl_code fl_steer_select(struct fl_run *run, const struct fl_buffer *eligible,
			     struct fl_buffer *ids, struct fl_error *err) FL_MUST_USE;
/* Have --reduce make the task's result, into the store, and record it. FL_NO is as in redo.h. */
enum fl_code fl_steer_reduce(struct fl_run *run, const struct fl_task *task, struct fl_label *model,
			     struct fl_error *err) FL_MUST_USE;
/* Show the round's new model to --after. Its keys go, with their prefix, into `fields`, and into
 * the run's next commit, so that they are recorded together with the model. */
enum fl_code fl_steer_after(struct fl_run *run, const struct fl_label *model,
			    struct fl_buffer *fields, struct fl_error *err) FL_MUST_USE;
