/* Converting between a view's turns and a round's reports in the state. */
#pragma once
#include "flow/workflow/view.h"

/* Replace the view's turns by those of `round`. A failure from before the view's term counts as no
 * report, so that the site is asked again. */
void fl_turns_load(struct fl_run_view *view, const struct fl_round *round);
/* Give each turn its kept_round, from its client's last report if that was for this run. */
enum fl_code fl_turns_find_kept(struct fl_run_view *view, struct fl_state *state, const char *run,
				struct fl_error *err) FL_MUST_USE;
/* Report the unrecorded turns, or with `only_ok` the ok ones, to round `number` of a state that is
 * open for writing. They replace earlier reports, even if the round is closed. */
enum fl_code fl_turns_report(struct fl_run_view *view, struct fl_state *state, uint32_t number,
			     bool only_ok, double time, struct fl_error *err) FL_MUST_USE;
