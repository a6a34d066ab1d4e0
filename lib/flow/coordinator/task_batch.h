/* Handing out tasks, and taking their results into turns. Nothing that a site says is trusted. */
#pragma once
#include "flow/coordinator/run.h"

#define FL_MISSED_DEADLINE "it missed the deadline"

fl_perform fl_step_submit, fl_step_wait, fl_step_cancel, fl_step_record;

/* Do `task` in its turn of the run's view. The caller records the result. */
enum fl_code fl_run_one_task(struct fl_run *run, const struct fl_task *task, double deadline,
			     struct fl_error *err) FL_MUST_USE;
/* Start `task`, which its turn of `view` takes over. */
enum fl_code fl_run_submit(struct fl_run *run, struct fl_run_view *view, struct fl_task *task,
			   struct fl_error *err) FL_MUST_USE;
/* Wait as FL_STEP_WAIT does, and then fail the turns without a result. `record_turns`, unless it is
 * NULL, is called as results come. */
enum fl_code fl_run_collect(struct fl_run *run, struct fl_run_view *view, double deadline,
			    fl_record_turns *record_turns, size_t enough,
			    struct fl_error *err) FL_MUST_USE;
/* Take one result into `view`, or wait a moment for one, until `deadline` at most. */
enum fl_code fl_run_await_one(struct fl_run *run, struct fl_run_view *view, double deadline,
			      struct fl_error *err) FL_MUST_USE;
/* Do `task` at each site of `view`, which is not the run's own, under a new term. */
enum fl_code fl_run_outside_round(struct fl_run *run, struct fl_run_view *view, struct fl_task task,
				  struct fl_error *err) FL_MUST_USE;
/* Fail each turn from `first` to `end` that has no result, for having missed its deadline. */
void fl_turns_fail_missing(struct fl_turn *first, const struct fl_turn *end);
