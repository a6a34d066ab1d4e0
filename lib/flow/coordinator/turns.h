/* Converting between a view's turns and a round's reports in the state. */
#pragma once
#include "flow/workflow/view.h"

/* Replace the view's turns by those of `round`. A failure from before the view's term counts as no
 * report, so that the site is asked again. */
void fl_turns_load(struct fl_run_view *view, const struct fl_round *round);
/* Report the unrecorded turns to round `number` of a state that is open for writing. */
enum fl_code fl_turns_report(struct fl_run_view *view, struct fl_state *state, uint32_t number,
			     double time, struct fl_error *err) FL_MUST_USE;
