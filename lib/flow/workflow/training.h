/* What the workflows that train in rounds have in common. */
#pragma once
#include "flow/workflow/steps.h"

/* FL_EUSAGE unless the plan has its rounds and one first model. It must have --out too, unless
 * the sites can carry the models. */
enum fl_code fl_training_check(const struct fl_plan *plan, struct fl_error *err) FL_MUST_USE;

/* How many updates the plan's rule can reduce. */
size_t fl_training_most_updates(const struct fl_plan *plan);
/* With no round under way: start the run, select the next round, or finish. `most_updates` is how
 * many updates a round can use, or 0 for any number. */
void fl_training_advance(struct fl_next_steps *steps, const struct fl_plan *plan,
			 const struct fl_run_view *view, size_t most_updates);
/* Whether a site has yet to train, there is time for it, and the quorum can still be met. */
bool fl_training_goes_on(const struct fl_plan *plan, const struct fl_run_view *view);
/* In an open round: have all sites train on the base, and once they have, close the round. */
void fl_training_side_by_side(struct fl_next_steps *steps, const struct fl_plan *plan,
			      const struct fl_run_view *view, enum fl_audience audience);
/* In a closed round: have `site`, or the coordinator if that is NULL, reduce the ok updates. */
void fl_training_reduce(struct fl_next_steps *steps, const struct fl_plan *plan,
			const struct fl_run_view *view, const char *site);
