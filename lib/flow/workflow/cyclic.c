/* One model passes from site to site, and a round is one pass. A site that fails is skipped: the
 * next one takes the model that it was given. */
#include "base/text.h"
#include "flow/workflow/workflow.h"

/* A turn's place in the list of --sites, or without one in the order of ids. */
static uint64_t listed_place(const struct fl_plan *plan, const struct fl_stage *stage,
			     const char *site)
{
	uint64_t before = 0;

	if (plan->sites.count)
		return fl_names_find(&plan->sites, site);
	while (before < stage->count && fl_natural_compare(stage->turns[before].site, site) < 0)
		before++;
	return before;
}

/* Of those that have yet to train, the first in the order. `count` if there is none. */
static size_t first_waiting(const struct fl_plan *plan, const struct fl_stage *stage,
			    const char *passed_over)
{
	const uint64_t start = plan->start ? listed_place(plan, stage, plan->start) : 0;
	size_t first = stage->count;
	uint64_t lowest = 0;

	for (size_t i = 0; i < stage->count; i++) {
		const char *site = stage->turns[i].site;
		uint64_t key;

		if (stage->turns[i].outcome != FL_NO_REPORT || fl_text_is(site, passed_over))
			continue;
		if (!plan->is_shuffled) /* Those before the starter wrap round to the end. */
			key = (plan->sites.count ? listed_place(plan, stage, site) : i) - start;
		else if (stage->round == 1 && fl_text_is(site, plan->start))
			key = 0;
		else
			key = fl_stage_lot(stage, site);
		if (first == stage->count || key < lowest) {
			first = i;
			lowest = key;
		}
	}
	return first;
}

/* After a shuffle, the site that ended the last pass does not begin this one. */
static size_t next_turn(const struct fl_plan *plan, const struct fl_stage *stage, bool is_first)
{
	const size_t turn =
		first_waiting(plan, stage, plan->is_shuffled && is_first ? stage->previous : NULL);

	return turn < stage->count ? turn : first_waiting(plan, stage, NULL);
}

static const struct fl_turn *latest_ok(const struct fl_stage *stage)
{
	const struct fl_turn *latest = NULL;

	for (const struct fl_turn *turn = stage->turns; turn < stage->turns + stage->count; turn++)
		if (turn->outcome == FL_REPORT_OK && (!latest || turn->place > latest->place))
			latest = turn;
	return latest;
}

static void next(const struct fl_plan *plan, const struct fl_stage *stage, struct fl_agenda *agenda)
{
	const struct fl_turn *latest = latest_ok(stage);
	const struct fl_task_input model = latest ? fl_turn_model(latest) : stage->base;
	const struct fl_task task = {
		.action = FL_TRAIN,
		.audience = FL_FOR_ALL,
		.applies_recipe = fl_recipe_needs_base(&plan->recipe) || plan->recipe.only.count,
		.inputs = &model,
		.input_count = 1,
	};
	const size_t turn = next_turn(plan, stage, !latest);

	if (stage->is_closed)
		agenda->product = model;
	else if (turn < stage->count)
		fl_agenda_add(agenda, plan, stage, turn, task);
}

const struct fl_workflow fl_cyclic = { "cyclic", FL_HANDS_ON, next };
