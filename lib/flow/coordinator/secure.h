/* The coordinator's side of a secure round. The round's transcript lies in the run's store, and
 * each list is stored there before any site hears of it. Pruning the store erases it. */
#pragma once
#include "flow/coordinator/run.h"
#include "privacy/words.h"

#define FL_TRANSCRIPT_FILE ".transcript.part"

fl_perform fl_step_plan_sum, fl_step_exchange, fl_step_drop_keys;

/* Make the open words the sum of the boxes at `inputs`, without their masks. */
enum fl_code fl_run_unmask(struct fl_run *run, struct fl_words *words,
			   const struct fl_reduce_inputs *inputs, struct fl_error *err) FL_MUST_USE;
