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
	if (!fl_run_name_valid(plan->name))
		return fl_fail(
			err, FL_EUSAGE,
			"--run: a name is 1 to %d letters, digits, dots, dashes and underscores, and starts with no dot",
			FL_RUN_NAME_MAX);
	if (plan->is_unattended)
		FL_TRY(fl_unattended_check_size(plan, plan->sites.count, 0, err));
	FL_TRY(fl_budget_check(&plan->budget, &plan->recipe, err));
	FL_TRY(plan->workflow->check(plan, err));
	return check_counts(plan, err);
}
