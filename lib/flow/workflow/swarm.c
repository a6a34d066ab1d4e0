/* All sites train on the same model, and a site that is drawn anew each round reduces their
 * updates. If it fails, the next in the draw takes over. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "flow/workflow/training.h"
#include "flow/workflow/workflow.h"

struct candidate {
	const char *site;
	bool has_failed; /* It did not finish its own turn, so it is tried last. */
	uint64_t draw;
};

static int compare_candidates(const void *a, const void *b)
{
	const struct candidate *x = a, *y = b;

	if (x->has_failed != y->has_failed)
		return x->has_failed - y->has_failed;
	return x->draw != y->draw ? (x->draw > y->draw) - (x->draw < y->draw) :
				    strcmp(x->site, y->site);
}

static bool has_failed(const struct fl_run_view *view, const char *site)
{
	for (size_t i = 0; i < view->count; i++)
		if (fl_text_is(view->turns[i].site, site))
			return view->turns[i].outcome != FL_REPORT_OK;
	return false;
}

/* The site that is to reduce next, or NULL if every candidate has tried and failed. */
static const char *aggregator(const struct fl_plan *plan, const struct fl_run_view *view)
{
	const struct fl_names *named = &plan->aggregators;
	const size_t count = named->count ? named->count : view->count;
	struct candidate *candidates = fl_alloc(count, sizeof(*candidates));

	for (size_t i = 0; i < count; i++) {
		struct candidate *one = &candidates[i];

		one->site = named->count ? named->items[i] : view->turns[i].site;
		one->has_failed = named->count ? has_failed(view, one->site) :
						 view->turns[i].outcome != FL_REPORT_OK;
		one->draw = fl_run_view_draw(view, one->site);
	}
	qsort(candidates, count, sizeof(*candidates), compare_candidates);

	const char *site = view->takeovers < count ? candidates[view->takeovers].site : NULL;

	free(candidates);
	return site;
}

static void next(const struct fl_plan *plan, const struct fl_run_view *view,
		 struct fl_next_steps *steps)
{
	const char *site;

	if (!view->round)
		fl_training_advance(steps, plan, view, fl_training_most_updates(plan));
	else if (!view->is_closed)
		fl_training_side_by_side(steps, plan, view, FL_FOR_AGGREGATORS);
	else if (view->turns[view->count].outcome == FL_REPORT_OK)
		fl_steps_add(steps,
			     (struct fl_step){ FL_STEP_PUBLISH,
					       .model = fl_turn_model(&view->turns[view->count]) });
	else if ((site = aggregator(plan, view)))
		fl_training_reduce(steps, plan, view, site);
	else
		fl_steps_add(steps,
			     (struct fl_step){ FL_STEP_HALT, .reason = "no site could reduce it" });
}

const struct fl_workflow fl_swarm = { "swarm", "rounds", fl_training_check, next,
				      .sites_can_carry = true };
