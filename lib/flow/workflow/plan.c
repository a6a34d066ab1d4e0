#include "flow/workflow/plan.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"

const char *const fl_venue_names[] = { "local", "simulated", "server", "private" };
const char *const fl_hook_flags[FL_HOOK_COUNT] = { "--before", "--select", "--reduce", "--after" };

bool fl_plan_has_global_metric(const struct fl_plan *plan)
{
	return plan->metric && fl_text_starts(plan->metric, FL_GLOBAL_PREFIX);
}

size_t fl_names_find(const struct fl_names *names, const char *name)
{
	size_t place = 0;

	while (place < names->count && !fl_text_is(names->items[place], name))
		place++;
	return place;
}

void fl_names_add(struct fl_names *names, const char *name)
{
	names->items = fl_resize(names->items, names->count + 1, sizeof(char *));
	names->items[names->count++] = name;
}

void fl_names_split(struct fl_names *names, const struct fl_buffer *ids)
{
	for (size_t at = 0; at < ids->size; at += strlen(ids->data + at) + 1)
		fl_names_add(names, ids->data + at);
}

size_t fl_plan_quorum(const struct fl_plan *plan, size_t cohort)
{
	const struct fl_close_options *close = &plan->close;
	const size_t asked = close->has_quorum ? close->quorum :
			     close->fastest    ? close->fastest :
						 cohort;

	if (plan->budget.ledger)
		return 0;
	return FL_MAX(FL_MAX(asked, 1), fl_method_least_inputs(&plan->recipe.method));
}

void fl_plan_free(struct fl_plan *plan)
{
	free(plan->models.items);
	free(plan->sites.items);
	free(plan->aggregators.items);
	free(plan->results_to.items);
	fl_buffer_free(&plan->params);
	fl_filter_free(&plan->select.filter);
}
