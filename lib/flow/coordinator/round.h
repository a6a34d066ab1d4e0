/* The steps of a round of training: from drawing its cohort to closing it, or halting. */
#pragma once
#include "flow/coordinator/run.h"

fl_perform fl_step_select, fl_step_close, fl_step_halt;

/* Stop the run, since its round has fewer ok reports than `quorum`. */
enum fl_code fl_run_halt_short_of(struct fl_run *run, size_t quorum,
				  struct fl_error *err) FL_MUST_USE;
/* After a step's FL_NO: end the round's tasks, and have the workflow select the round again. */
enum fl_code fl_run_begin_again(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
