#include "flow/workflow/plan.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "flow/workflow/workflow.h"

#define NAME_MAX_LENGTH 64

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

static enum fl_code check_name(const char *name, struct fl_error *err)
{
	const size_t length =
		strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");

	if (!length || length > NAME_MAX_LENGTH || name[length] || *name == '.')
		return fl_fail(
			err, FL_EUSAGE,
			"--run: a name is 1 to %d letters, digits, dots, dashes and underscores, and starts with no dot",
			NAME_MAX_LENGTH);
	return FL_OK;
}

/* The first flag given that the workflow has no use for, or NULL. */
static const char *foreign_flag(const struct fl_plan *plan)
{
	const unsigned traits = plan->workflow->traits;
	const bool scores = traits & FL_ONLY_SCORES, averages = !scores && !(traits & FL_HANDS_ON);
	const struct {
		const char *flag;
		bool is_given, is_of_use;
	} flags[] = {
		{ "rounds", plan->rounds, !scores },
		{ "start", plan->start, !scores },
		{ "results-to", plan->results_to.count, !scores },
		{ "save-every", plan->save_every, !scores },
		{ "site-models", plan->has_site_models, scores },
		{ "best", plan->best, averages },
		{ "fastest", plan->close.fastest, averages },
		{ "order", plan->is_shuffled, traits & FL_HANDS_ON },
		{ "aggregators", plan->aggregators.count, traits & FL_REDUCES_AT_SITES },
		{ "optimizer", plan->recipe.optimizer, !traits },
	};
	static const char *const for_one_model[] = { "deltas", "clip",	"noise", "noise-seed",
						     "only",   "dtype", NULL };

	for (size_t i = 0; i < FL_COUNT(flags); i++)
		if (flags[i].is_given && !flags[i].is_of_use)
			return flags[i].flag;
	return averages ? NULL :
			  fl_recipe_other_than(&plan->recipe,
					       scores ? (const char *[]){ NULL } : for_one_model);
}

static enum fl_code check_models(const struct fl_plan *plan, struct fl_error *err)
{
	if (plan->workflow->traits & FL_ONLY_SCORES)
		return plan->models.count || plan->has_site_models ?
			       FL_OK :
			       fl_fail(err, FL_EUSAGE,
				       "nothing to evaluate: give --model or --site-models");
	if (!plan->rounds)
		return fl_fail(err, FL_EUSAGE, "--rounds is needed");
	if (plan->models.count > 1)
		return fl_fail(err, FL_EUSAGE, "--model: only evaluate takes several");
	if (!plan->models.count && !plan->start)
		return fl_fail(err, FL_EUSAGE, "--model is needed, or --start for a site's own");
	return FL_OK;
}

static enum fl_code check_venue(const struct fl_plan *plan, struct fl_error *err)
{
	const bool stays_at_sites = fl_plan_is_remote(plan) &&
				    plan->workflow->traits & (FL_HANDS_ON | FL_REDUCES_AT_SITES);

	if (!plan->out && (!stays_at_sites || plan->save_every))
		return fl_fail(err, FL_EUSAGE, "--out is needed");
	if (plan->results_to.count && !fl_plan_is_remote(plan))
		return fl_fail(err, FL_EUSAGE, "--results-to needs --server");
	return FL_OK;
}

static enum fl_code check_counts(const struct fl_plan *plan, struct fl_error *err)
{
	const double overcommit = FL_MAX(plan->select.overcommit, 1);
	size_t most = plan->sites.count ? plan->sites.count : SIZE_MAX;

	if (plan->select.k)
		most = FL_MIN(most, (size_t)(plan->select.k * overcommit * (1 + 1e-12)));
	if (most < SIZE_MAX && fl_plan_quorum(plan, 1) > most)
		return fl_fail(err, FL_EUSAGE,
			       "a round needs %zu reports, but has at most %zu sites",
			       fl_plan_quorum(plan, 1), most);
	return FL_OK;
}

enum fl_code fl_plan_check(const struct fl_plan *plan, struct fl_error *err)
{
	const char *flag = foreign_flag(plan);

	FL_TRY(check_name(plan->name, err));
	if (flag)
		return fl_fail(err, FL_EUSAGE, "--%s does not go with the workflow %s", flag,
			       plan->workflow->name);
	FL_TRY(check_models(plan, err));
	FL_TRY(check_venue(plan, err));
	return check_counts(plan, err);
}

size_t fl_plan_quorum(const struct fl_plan *plan, size_t cohort)
{
	const struct fl_close_options *close = &plan->close;
	const size_t asked = close->has_quorum ? close->quorum :
			     close->fastest    ? close->fastest :
						 cohort;

	if (plan->workflow->traits & FL_ONLY_SCORES)
		return asked;
	return FL_MAX(FL_MAX(asked, 1), fl_method_least_inputs(&plan->recipe.method));
}

void fl_plan_free(struct fl_plan *plan)
{
	free(plan->models.items);
	free(plan->sites.items);
	free(plan->aggregators.items);
	free(plan->results_to.items);
	fl_filter_free(&plan->select.filter);
}
