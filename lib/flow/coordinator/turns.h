/* A round's turns are its reports in the state. */
#pragma once
#include "flow/workflow/workflow.h"

/* Replace the stage's turns by those of `round`. A failure from before the stage's term counts as
 * no report, so that it is tried again. */
void fl_stage_load(struct fl_stage *stage, const struct fl_round *round);
/* Report the unrecorded turns to round `number` of a state that is open for writing. */
enum fl_code fl_stage_file(struct fl_stage *stage, const struct fl_workflow *workflow,
			   struct fl_state *state, uint32_t number, double time,
			   struct fl_error *err) FL_MUST_USE;
