#include "plan_options.h"

#include "base/text.h"
#include "cli/budget.h"
#include "cli/cli.h"
#include "cli/recipe.h"
#include "combinations.h"
#include "flow/task/params.h"
#include "flow/workflow/workflow.h"
#include "outer_task.h"
#include "record/columns.h"
#include "site_options.h"

#define SITE_WAIT 600.0
#define SIMULATED_WAIT (7 * 24 * 3600.0)

enum {
	KEY_WORKFLOW = FL_FIRST_KEY,
	KEY_RUN,
	KEY_ROUNDS,
	KEY_MODEL,
	KEY_BEST,
	KEY_METRIC,
	KEY_PATIENCE,
	KEY_SAVE_EVERY,
	KEY_TIME_LIMIT,
	KEY_PARAM,
	KEY_WAIT,
	KEY_TASK_TIME,
	KEY_BUFFER,
	KEY_MAX_STALENESS,
	KEY_SUMMARY,
	KEY_AS_TRAINER,
	KEY_COMPRESS,
	KEY_SKIP_BAD,
	KEY_HOOK, /* One for each hook. */
};

static const struct argp_option option_list[] = {
	{ "run", KEY_RUN, "NAME", 0, "The run's name in the state (default: its workflow)" },
	{ "rounds", KEY_ROUNDS, "N", 0, "Work until N rounds of the run are complete" },
	{ "model", KEY_MODEL, "MODEL", 0, "The first model; for evaluate, repeatable" },
	{ "out", 'o', "DIR", 0, "The folder for the run's models and logs" },
	{ "param", KEY_PARAM, "KEY=VALUE", 0, "Pass a parameter to the trainers; repeatable" },
	{ .doc = "Workflows:", .group = FL_HELP_WORKFLOWS },
	{ "workflow", KEY_WORKFLOW, "NAME", 0,
	  "fedavg (default), fedbuff, cyclic, swarm or evaluate" },
	{ "buffer", KEY_BUFFER, "K", 0,
	  "fedbuff: make a model of each K updates (default: 0.3 k)" },
	{ "max-staleness", KEY_MAX_STALENESS, "N", 0, "fedbuff: abort tasks over N models behind" },
	{ "as-trainer", KEY_AS_TRAINER, NULL, 0,
	  "Be the trainer of an outer run, with a round for each task" },
	{ .doc = "What the run keeps:", .group = FL_HELP_RESULTS },
	{ "best", KEY_BEST, "min|max", 0, "Also keep the model with the best metric" },
	{ "metric", KEY_METRIC, "KEY", 0, "The key that --best goes by (default: metric)" },
	{ "patience", KEY_PATIENCE, "N", 0, "End the run after N rounds without a better one" },
	{ "save-every", KEY_SAVE_EVERY, "N", 0, "Keep every Nth round's model in DIR/rounds" },
	{ "summary", KEY_SUMMARY, NULL, 0, "Print the last round's report, as a trainer does" },
	{ "wait", KEY_WAIT, "TIME", 0, "Wait for enough clients (default with --server: 10m)",
	  FL_HELP_COHORT },
	{ "time-limit", KEY_TIME_LIMIT, "TIME", 0,
	  "Abort a trainer or hook after TIME (default: 1d)", FL_HELP_CLOSE },
	{ "task-time", KEY_TASK_TIME, "TIME|auto", 0,
	  "Ask each trainer to do only the work that fits into TIME" },
	{ "compress", KEY_COMPRESS, "MODE", 0,
	  "Send differences: lossless, or updates of 4, 2 or 1 bits", FL_HELP_UPDATES },
	/* A bad model is always its client's failure, so this is taken only for old scripts. */
	{ "skip-bad", KEY_SKIP_BAD, NULL, OPTION_HIDDEN },
	{ .doc = "Hooks, which sh runs in each round:", .group = FL_HELP_HOOKS },
	{ "before", KEY_HOOK + FL_HOOK_BEFORE, "CMD", 0,
	  "Reads the last round's record, and prints parameters" },
	{ "select", KEY_HOOK + FL_HOOK_SELECT, "CMD", 0,
	  "Reads the eligible clients, and prints ids" },
	{ "reduce", KEY_HOOK + FL_HOOK_REDUCE, "CMD", 0,
	  "Reads the updates' records, and writes FL_OUTPUT" },
	{ "after", KEY_HOOK + FL_HOOK_AFTER, "CMD", 0,
	  "Gets the new model as FL_MODEL, and may print a record" },
	{ 0 },
};

static _Noreturn void refuse_workflow(const char *name)
{
	struct fl_buffer known = { 0 };

	for (size_t i = 0; fl_workflows[i]; i++)
		fl_buffer_printf(&known, "%s%s", i ? ", " : "", fl_workflows[i]->name);
	fl_cli_usage("--workflow: \"%s\" is not one of %s", name, fl_buffer_text(&known));
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct fl_plan_options *options = state->input;
	struct fl_plan *plan = &options->plan;
	struct fl_error error;

	switch (key) {
	case ARGP_KEY_INIT:
		plan->workflow = fl_workflows[0];
		state->child_inputs[0] = &options->cohort;
		state->child_inputs[1] = &plan->close;
		state->child_inputs[2] = &plan->recipe;
		state->child_inputs[3] = &plan->budget;
		state->child_inputs[4] = plan;
		break;
	case KEY_WORKFLOW:
		plan->workflow = fl_workflow_named(arg);
		if (!plan->workflow)
			refuse_workflow(arg);
		break;
	case KEY_RUN:
		plan->name = arg;
		break;
	case KEY_ROUNDS:
		plan->rounds = (uint32_t)fl_cli_count("--rounds", arg, 1, FL_ROUND_MAX);
		break;
	case KEY_MODEL:
		fl_names_add(&plan->models, arg);
		break;
	case 'o':
		plan->out = *arg ? arg : NULL;
		break;
	case KEY_BEST:
		plan->best = FL_BEST_MIN +
			     fl_cli_choice("--best", arg, (const char *[]){ "min", "max", NULL });
		break;
	case KEY_METRIC:
		fl_key_fold(arg);
		if (!fl_key_valid(arg))
			fl_cli_usage("--metric: \"%s\" is not a key", arg);
		plan->metric = fl_text_is(arg, "metric") ? NULL : arg;
		break;
	case KEY_PATIENCE:
		plan->patience = (uint32_t)fl_cli_count("--patience", arg, 1, FL_ROUND_MAX);
		break;
	case KEY_HOOK + FL_HOOK_BEFORE:
	case KEY_HOOK + FL_HOOK_SELECT:
	case KEY_HOOK + FL_HOOK_REDUCE:
	case KEY_HOOK + FL_HOOK_AFTER:
		plan->hooks[key - KEY_HOOK] = arg;
		break;
	case KEY_SAVE_EVERY:
		plan->save_every = (uint32_t)fl_cli_count("--save-every", arg, 1, FL_ROUND_MAX);
		break;
	case KEY_TIME_LIMIT:
		plan->time_limit = fl_cli_time("--time-limit", arg);
		if (!plan->time_limit)
			fl_cli_usage("--time-limit: it must be above 0");
		break;
	case KEY_TASK_TIME:
		options->task_time = fl_text_is(arg, "auto") ? FL_TASK_TIME_AUTO :
							       fl_cli_time("--task-time", arg);
		if (!options->task_time)
			fl_cli_usage("--task-time: it must be above 0");
		break;
	case KEY_BUFFER:
		plan->buffer = (uint32_t)fl_cli_count("--buffer", arg, 1, FL_IN_FLIGHT_MAX);
		break;
	case KEY_MAX_STALENESS:
		plan->max_staleness =
			(uint32_t)fl_cli_count("--max-staleness", arg, 0, FL_ROUND_MAX);
		plan->has_max_staleness = true;
		break;
	case KEY_AS_TRAINER:
		options->is_trainer = plan->prints_summary = true;
		break;
	case KEY_SUMMARY:
		plan->prints_summary = true;
		break;
	case KEY_PARAM:
		if (fl_params_set(&plan->params, arg, &error) != FL_OK)
			fl_cli_usage("--param: %s", error.message);
		break;
	case KEY_COMPRESS:
		fl_cli_recipe_set(&plan->recipe, "compress", arg);
		break;
	case KEY_SKIP_BAD:
		fl_cli_recipe_set(&plan->recipe, "skip-bad", NULL);
		break;
	case KEY_WAIT:
		plan->wait = fl_cli_time("--wait", arg);
		options->has_wait = true;
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

const struct argp fl_plan_argp = {
	option_list,
	parse_option,
	.children = (const struct argp_child[]){ { &fl_cohort_argp },
						 { &fl_close_argp },
						 { &fl_recipe_argp },
						 { &fl_central_budget_argp },
						 { &fl_site_options_argp },
						 { 0 } },
};

static void fill_in_fedbuff(struct fl_plan *plan)
{
	const uint64_t k = plan->select.k ? plan->select.k : plan->sites.count;

	plan->select.k = (uint32_t)k;
	if (!plan->buffer)
		plan->buffer = (uint32_t)((3 * k + 9) / 10);
	if (!plan->has_max_staleness && k)
		plan->max_staleness = (uint32_t)((6 * k + plan->buffer - 1) / plan->buffer);
}

void fl_plan_options_finish(struct fl_plan_options *options)
{
	struct fl_plan *plan = &options->plan;
	struct fl_error error;

	plan->select = options->cohort.select;
	plan->select.task_time = options->task_time;
	if (options->is_trainer)
		fl_plan_take_outer_task(plan);
	fl_check_combinations(plan);
	if (plan->workflow == &fl_fedbuff)
		fill_in_fedbuff(plan);
	plan->budget.sample_rate = plan->select.sample_rate;
	if (plan->budget.ledger)
		plan->select.sample_rate = fl_budget_rate(&plan->budget);
	if (plan->is_secure)
		plan->workflow = &fl_secure_fedavg;
	if (!plan->name)
		plan->name = plan->workflow->name;
	if (!options->has_wait)
		plan->wait = fl_plan_is_remote(plan)	 ? SITE_WAIT :
			     plan->venue == FL_SIMULATED ? SIMULATED_WAIT :
							   0;
	if (fl_plan_check(plan, &error) != FL_OK)
		fl_cli_usage("%s", error.message);
	if (plan->keeps_updates)
		plan->save_every = 1;
}
