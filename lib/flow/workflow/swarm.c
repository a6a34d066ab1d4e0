/* All train on the same model, and a site that is drawn anew each round reduces what they made.
 * If it fails, the next in the draw takes over. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "flow/workflow/workflow.h"

struct candidate {
	const char *site;
	bool is_doubtful; /* It did not finish its own turn. */
	uint64_t lot;
};

static int compare_candidates(const void *a, const void *b)
{
	const struct candidate *x = a, *y = b;

	if (x->is_doubtful != y->is_doubtful)
		return x->is_doubtful - y->is_doubtful;
	return x->lot != y->lot ? (x->lot > y->lot) - (x->lot < y->lot) : strcmp(x->site, y->site);
}

static bool is_doubtful(const struct fl_stage *stage, const char *site)
{
	for (size_t i = 0; i < stage->count; i++)
		if (fl_text_is(stage->turns[i].site, site))
			return stage->turns[i].outcome != FL_REPORT_OK;
	return false;
}

/* NULL if all have failed. */
static const char *aggregator(const struct fl_plan *plan, const struct fl_stage *stage)
{
	const struct fl_names *named = &plan->aggregators;
	const size_t count = named->count ? named->count : stage->count;
	struct candidate *candidates = fl_alloc(count, sizeof(*candidates));

	for (size_t i = 0; i < count; i++) {
		struct candidate *one = &candidates[i];

		one->site = named->count ? named->items[i] : stage->turns[i].site;
		one->is_doubtful = named->count ? is_doubtful(stage, one->site) :
						  stage->turns[i].outcome != FL_REPORT_OK;
		one->lot = fl_stage_lot(stage, one->site);
	}
	qsort(candidates, count, sizeof(*candidates), compare_candidates);

	const char *site = stage->takeovers < count ? candidates[stage->takeovers].site : NULL;

	free(candidates);
	return site;
}

static void next(const struct fl_plan *plan, const struct fl_stage *stage, struct fl_agenda *agenda)
{
	const struct fl_turn *merge = &stage->turns[stage->count];
	const char *site;

	if (!stage->is_closed)
		fl_agenda_add_all(agenda, plan, stage, FL_TRAIN, FL_FOR_AGGREGATORS);
	else if (merge->outcome == FL_REPORT_OK)
		agenda->product = fl_turn_model(merge);
	else if ((site = aggregator(plan, stage)))
		fl_agenda_add_merge(agenda, plan, stage, site);
}

const struct fl_workflow fl_swarm = { "swarm", FL_REDUCES_AT_SITES, next };
