/* One model passes from site to site, and a round is one pass. A site that fails is skipped: the
 * next one takes the model that it was given. */
#include "base/text.h"
#include "flow/workflow/training.h"
#include "flow/workflow/workflow.h"

/* The site's index in --sites, or without that option among the round's sites. */
static uint64_t listed_place(const struct fl_plan *plan, const struct fl_run_view *view,
			     const char *site)
{
	uint64_t before = 0;

	if (plan->sites.count)
		return fl_names_find(&plan->sites, site);
	while (before < view->count && fl_natural_compare(view->turns[before].site, site) < 0)
		before++;
	return before;
}

/* The first turn in the pass that has yet to be taken, or view->count if there is none. */
static size_t first_waiting(const struct fl_plan *plan, const struct fl_run_view *view,
			    const char *passed_over)
{
	const uint64_t start = plan->start ? listed_place(plan, view, plan->start) : 0;
	size_t first = view->count;
	uint64_t lowest = 0;

	for (size_t i = 0; i < view->count; i++) {
		const char *site = view->turns[i].site;
		uint64_t key;

		if (view->turns[i].outcome != FL_NO_REPORT || fl_text_is(site, passed_over))
			continue;
		if (!plan->is_shuffled) /* Unsigned, so sites before --start come last. */
			key = (plan->sites.count ? listed_place(plan, view, site) : i) - start;
		else if (view->round == 1 && fl_text_is(site, plan->start))
			key = 0;
		else
			key = fl_run_view_draw(view, site);
		if (first == view->count || key < lowest) {
			first = i;
			lowest = key;
		}
	}
	return first;
}

/* After a shuffle, the site that ended the last pass does not begin this one. */
static size_t next_turn(const struct fl_plan *plan, const struct fl_run_view *view, bool is_first)
{
	const size_t turn =
		first_waiting(plan, view, plan->is_shuffled && is_first ? view->previous : NULL);

	return turn < view->count ? turn : first_waiting(plan, view, NULL);
}

/* The model that the last site to succeed made, or the round's base if none has. */
static struct fl_task_input latest_model(const struct fl_run_view *view)
{
	const struct fl_turn *latest = NULL;

	for (const struct fl_turn *turn = view->turns; turn < view->turns + view->count; turn++)
		if (turn->outcome == FL_REPORT_OK && (!latest || turn->place > latest->place))
			latest = turn;
	return latest ? fl_turn_model(latest) : view->base;
}

static void hand_on(struct fl_next_steps *steps, const struct fl_plan *plan,
		    const struct fl_run_view *view)
{
	const struct fl_task_input model = latest_model(view);
	const struct fl_task task = {
		.action = FL_TRAIN,
		.audience = FL_FOR_ALL,
		.applies_recipe = fl_recipe_needs_base(&plan->recipe) ||
				  fl_choice_has_patterns(&plan->recipe.choice),
		.inputs = &model,
		.input_count = 1,
	};
	const uint32_t place = (uint32_t)fl_run_view_count(view, FL_REPORT_OK) + 1;
	const size_t turn = next_turn(plan, view, place == 1);

	/* The turn that made the model is recorded first, so that a restart hands on the same. */
	fl_steps_add(steps, (struct fl_step){ FL_STEP_RECORD });
	fl_steps_add(steps,
		     (struct fl_step){ FL_STEP_SUBMIT, fl_task_for_turn(plan, view, turn, task),
				       .place = place });
	fl_steps_collect(steps, view, SIZE_MAX);
}

static void next(const struct fl_plan *plan, const struct fl_run_view *view,
		 struct fl_next_steps *steps)
{
	const size_t quorum = fl_run_view_quorum(view, plan);

	if (!view->round)
		fl_training_advance(steps, plan, view, 0);
	else if (view->is_closed)
		fl_steps_add(steps,
			     (struct fl_step){ FL_STEP_PUBLISH, .model = latest_model(view) });
	else if (fl_training_goes_on(plan, view))
		hand_on(steps, plan, view);
	else
		fl_steps_add(steps,
			     (struct fl_step){ FL_STEP_CLOSE, .count = quorum, .is_serial = true });
}

const struct fl_workflow fl_cyclic = { "cyclic", "rounds", fl_training_check, next,
				       .sites_can_carry = true };
