#include "flow/workflow/workflow.h"

#include "base/memory.h"
#include "base/text.h"
#include "flow/task/params.h"
#include "flow/workflow/unattended.h"

extern const struct fl_workflow fl_cyclic, fl_swarm, fl_evaluate;
const struct fl_workflow *const fl_workflows[] = { &fl_fedavg,	 &fl_cyclic,  &fl_swarm,
						   &fl_evaluate, &fl_fedbuff, NULL };

const struct fl_workflow *fl_workflow_named(const char *name)
{
	const struct fl_workflow *const *row = fl_workflows;

	while (*row && !fl_text_is(name, (*row)->name))
		row++;
	return *row;
}

bool fl_workflow_takes(const struct fl_workflow *workflow, const char *option)
{
	const char *const *name = workflow->options;

	while (*name && !fl_text_is(option, *name))
		name++;
	return *name;
}

/* The first option given that the plan's workflow does not take, or NULL. */
static const char *foreign_option(const struct fl_plan *plan)
{
	const struct fl_workflow *workflow = plan->workflow;
	const struct {
		const char *name;
		bool is_given;
	} options[] = {
		{ "as-trainer", plan->output },
		{ "summary", plan->prints_summary },
		{ "rounds", plan->rounds },
		{ "start", plan->start },
		{ "results-to", plan->results_to.count },
		{ "deliver", plan->delivery },
		{ "sign", plan->signs },
		{ "save-every", plan->save_every },
		{ "site-models", plan->has_site_models },
		{ "best", plan->best && !fl_plan_has_global_metric(plan) },
		{ "before", plan->hooks[FL_HOOK_BEFORE] },
		{ "select", plan->hooks[FL_HOOK_SELECT] },
		{ "reduce", plan->hooks[FL_HOOK_REDUCE] },
		{ "after", plan->hooks[FL_HOOK_AFTER] },
		{ "fastest", plan->close.fastest },
		{ "order", plan->is_shuffled },
		{ "aggregators", plan->aggregators.count },
		{ "optimizer", plan->recipe.optimizer },
		{ "secure", plan->is_secure },
		{ "ledger", plan->budget.ledger },
		{ "task-time", plan->select.task_time != 0 },
		{ "compress", fl_plan_compresses(plan) },
		{ "unattended", plan->is_unattended },
		{ "buffer", plan->buffer },
		{ "max-staleness", plan->has_max_staleness },
	};

	for (size_t i = 0; i < FL_COUNT(options); i++)
		if (options[i].is_given && !fl_workflow_takes(workflow, options[i].name))
			return options[i].name;
	return workflow->recipe_options ?
		       fl_recipe_other_than(&plan->recipe, workflow->recipe_options) :
		       NULL;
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

static enum fl_code check_steering(const struct fl_plan *plan, struct fl_error *err)
{
	/* These say what updates hold, and the rest say how they are reduced. */
	const char *const for_updates[] = {
		"only", "except", "dtype", "compress", plan->recipe.bits ? "plain" : NULL, NULL
	};
	const struct fl_select_options *select = &plan->select;
	const char *reducing = fl_recipe_other_than(&plan->recipe, for_updates);

	if (!plan->best && (plan->metric || plan->patience))
		return fl_fail(err, FL_EUSAGE, "--%s needs --best",
			       plan->metric ? "metric" : "patience");
	if (fl_plan_has_global_metric(plan) && !plan->hooks[FL_HOOK_AFTER])
		return fl_fail(err, FL_EUSAGE, "--metric %s needs --after", plan->metric);
	if (plan->hooks[FL_HOOK_AFTER] && !plan->out)
		return fl_fail(err, FL_EUSAGE, "--after needs --out");
	if (plan->hooks[FL_HOOK_SELECT] && (select->k || select->fraction || select->overcommit))
		return fl_fail(
			err, FL_EUSAGE,
			"--select names the whole cohort, so give no -k, --fraction or --overcommit");
	if (plan->hooks[FL_HOOK_REDUCE] && reducing)
		return fl_fail(err, FL_EUSAGE,
			       "--%s does not go with --reduce; give it to that command", reducing);
	return FL_OK;
}

/* Under a budget, nothing but chance may decide who counts, and nothing but the noisy mean which
 * model results. */
static enum fl_code check_budget(const struct fl_plan *plan, struct fl_error *err)
{
	const struct {
		const char *name;
		bool is_given;
	} options[] = {
		{ "-k", plan->select.k },
		{ "--fraction", plan->select.fraction > 0 },
		{ "--overcommit", plan->select.overcommit > 0 },
		{ "--min", plan->select.min },
		{ "--quorum", plan->close.has_quorum },
		{ "--fastest", plan->close.fastest },
		{ "--task-time", plan->select.task_time != 0 },
		{ "--patience", plan->patience },
		{ "--best", plan->best },
		{ "--before", plan->hooks[FL_HOOK_BEFORE] },
		{ "--select", plan->hooks[FL_HOOK_SELECT] },
		{ "--reduce", plan->hooks[FL_HOOK_REDUCE] },
		{ "--start without --model", plan->start && !plan->models.count },
	};

	FL_TRY(fl_budget_check(&plan->budget, &plan->recipe, err));
	for (size_t i = 0; plan->budget.ledger && i < FL_COUNT(options); i++)
		if (options[i].is_given)
			return fl_fail(err, FL_EUSAGE, "%s does not go with --ledger",
				       options[i].name);
	if (plan->budget.ledger && fl_plan_is_remote(plan) && !plan->sites.count &&
	    !plan->budget.population)
		return fl_fail(
			err, FL_EUSAGE,
			"--ledger with --server needs --sites or --population, to know what to divide by");
	return FL_OK;
}

static enum fl_code check_signing(const struct fl_plan *plan, struct fl_error *err)
{
	if (plan->keeps_updates && !plan->signs)
		return fl_fail(err, FL_EUSAGE, "--keep-updates needs --sign");
	if (plan->signs && (!plan->kit || !plan->out))
		return fl_fail(err, FL_EUSAGE, "--sign needs %s",
			       plan->kit ? "--out" : "an admin's --kit");
	if (plan->keeps_updates && plan->is_secure)
		return fl_fail(err, FL_EUSAGE,
			       "--keep-updates does not go with --secure, which hides them");
	if (plan->keeps_updates && plan->workflow == &fl_swarm && plan->venue == FL_AT_SITES_SEALED)
		return fl_fail(
			err, FL_EUSAGE,
			"--keep-updates does not go with --private in a swarm, whose sites alone can read them");
	if (plan->keeps_updates && plan->save_every > 1)
		return fl_fail(
			err, FL_EUSAGE,
			"--save-every does not go with --keep-updates, which saves every round");
	return FL_OK;
}

/* A partial update is scaled up as a difference from its base, which these have no way to do. */
static enum fl_code check_task_time(const struct fl_plan *plan, struct fl_error *err)
{
	const struct fl_rule *rule = plan->recipe.method.rule;

	if (!plan->select.task_time)
		return FL_OK;
	if (plan->keeps_updates || plan->hooks[FL_HOOK_REDUCE])
		return fl_fail(err, FL_EUSAGE, "--task-time does not go with %s",
			       plan->keeps_updates ? "--keep-updates" : "--reduce");
	if (rule->traits & (FL_RULE_LORA | FL_RULE_BITWISE) ||
	    (rule == fl_rule_named("sum") && !plan->recipe.deltas))
		return fl_fail(err, FL_EUSAGE, "--task-time does not go with --op %s", rule->name);
	return FL_OK;
}

enum fl_code fl_plan_check(const struct fl_plan *plan, struct fl_error *err)
{
	const char *option = foreign_option(plan);

	if (!fl_run_name_valid(plan->name))
		return fl_fail(
			err, FL_EUSAGE,
			"--run: a name is 1 to %d letters, digits, dots, dashes and underscores, and starts with no dot",
			FL_RUN_NAME_MAX);
	if (option && plan->workflow == &fl_secure_fedavg)
		return fl_fail(err, FL_EUSAGE, "--%s does not go with --secure", option);
	if (option)
		return fl_fail(err, FL_EUSAGE, "--%s does not go with the workflow %s", option,
			       plan->workflow->name);
	FL_TRY(fl_unattended_check(plan, err));
	FL_TRY(check_budget(plan, err));
	FL_TRY(check_signing(plan, err));
	FL_TRY(check_task_time(plan, err));
	FL_TRY(plan->workflow->check(plan, err));
	FL_TRY(check_steering(plan, err));
	return check_counts(plan, err);
}
