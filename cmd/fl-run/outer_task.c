#include "outer_task.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/cli.h"
#include "flow/task/params.h"

static const char *variable(const char *name)
{
	if (!getenv(name))
		fl_cli_usage(
			"--as-trainer: %s is not set; this command is to be the one-shot trainer of an fl-site or fl-run",
			name);
	return getenv(name);
}

static void set_param(struct fl_buffer *params, const char *assignment)
{
	struct fl_error error;

	if (fl_params_set(params, assignment, &error) != FL_OK)
		fl_cli_usage("--as-trainer: %s", error.message);
}

/* Those of --param come last, so that they count. */
static void take_params(struct fl_plan *plan)
{
	struct fl_buffer own = plan->params;

	plan->params = (struct fl_buffer){ 0 };
	for (char **entry = environ; *entry; entry++)
		if (fl_text_starts(*entry, "FL_PARAM_"))
			set_param(&plan->params, *entry + strlen("FL_PARAM_"));
	for (char *rest = own.data; rest;)
		set_param(&plan->params, strsep(&rest, " "));
	fl_buffer_free(&own);
}

/* The default name has the token, so a new outer run of an old name starts its clients afresh. */
void fl_plan_take_outer_task(struct fl_plan *plan)
{
	static char name[FL_RUN_NAME_MAX + 1];

	if (!fl_text_is(variable("FL_TASK"), "train"))
		fl_cli_usage("--as-trainer: it can train, but not %s", variable("FL_TASK"));
	plan->outer_token = variable("FL_RUN_TOKEN");
	snprintf(name, sizeof(name), "%.55s-%.8s", variable("FL_RUN"), plan->outer_token);
	plan->name = plan->name ? plan->name : name;
	plan->rounds = (uint32_t)fl_cli_count("FL_ROUND", variable("FL_ROUND"), 1, FL_ROUND_MAX);
	plan->outer_rounds =
		(uint32_t)fl_cli_count("FL_ROUNDS", variable("FL_ROUNDS"), 1, FL_ROUND_MAX);
	plan->output = variable("FL_OUTPUT");
	fl_names_add(&plan->models, variable("FL_MODEL"));
	take_params(plan);
	if (!plan->select.task_time && getenv("FL_SECONDS"))
		plan->select.task_time = fl_cli_time("FL_SECONDS", getenv("FL_SECONDS"));
	if (fl_plan_is_remote(plan) && !plan->delivery && !plan->results_to.count)
		plan->delivery = FL_DELIVER_NONE;
}
