#include <math.h>

#include "base/threads.h"
#include "cli/budget.h"
#include "cli/cli.h"
#include "cli/recipe.h"
#include "cli/state.h"
#include "command.h"

enum key {
	WEIGHTS = FL_FIRST_KEY,
	FROM,
	QUORUM,
	SKIP_BAD,
	BASE,
	MOMENTS,
	MOMENTS_OUT,
	SUMMARY,
	EXPLAIN,
	WEIGHT,
	GRACE,
	SAMPLE_RATE,
	ROUND,
};

struct arguments {
	struct fl_allreduce_command command;
	struct fl_cli_live live;
};

static const struct argp_option options[] = {
	{ "output", 'o', "OUT", 0, "Write the result to this file or DIR/ (default: stdout)" },
	{ "weights", WEIGHTS, "W,W,...", 0, "The files' weights (default: equal)" },
	{ "from", FROM, "RECORDS", 0,
	  "Take the inputs from records: model, and weight or samples" },
	{ "quorum", QUORUM, "N", 0,
	  "Exit 75 with fewer than N good inputs; live, go on once N ranks are in" },
	{ "skip-bad", SKIP_BAD, NULL, 0, "Drop unreadable, mismatched or non-finite inputs" },
	{ "summary", SUMMARY, NULL, 0, "Print the result's record" },
	{ "explain", EXPLAIN, NULL, 0,
	  "Print a record for each input; without -o, write no model" },
	{ "jobs", 'j', "N", 0, "Use N threads (default: the CPUs, up to 16)" },
	{ "base", BASE, "MODEL", 0, "The model that the round began with", FL_HELP_UPDATES },
	{ "moments", MOMENTS, "IN", 0, "The optimiser's state, after its first step" },
	{ "moments-out", MOMENTS_OUT, "OUT", 0, "Write the optimiser's new state here" },
	{ "sample-rate", SAMPLE_RATE, "Q", 0, "The chance with which each client was chosen",
	  FL_HELP_BUDGET },
	{ "round", ROUND, "R", 0, "The round, which gets noise of its own" },
	{ "weight", WEIGHT, "W", 0, "This rank's weight (default: all equal)", FL_HELP_LIVE },
	{ "grace", GRACE, "TIME", 0, "With the quorum in, wait TIME more (default: 0)" },
	{ 0 },
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct arguments *arguments = state->input;
	struct fl_allreduce_command *command = &arguments->command;
	struct fl_call *call = &arguments->live.live.call;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &command->no_sync;
		state->child_inputs[1] = &command->records;
		state->child_inputs[2] = &command->listing;
		state->child_inputs[3] = &command->recipe;
		state->child_inputs[4] = &arguments->live;
		state->child_inputs[5] = &command->budget;
		break;
	case ARGP_KEY_ARGS:
		command->files = state->argv + state->next;
		command->file_count = (size_t)(state->argc - state->next);
		break;
	case 'o':
		command->reduction.output = arg;
		break;
	case 'j':
		command->reduction.threads = (unsigned)fl_cli_count("-j", arg, 1, FL_THREADS_MAX);
		break;
	case WEIGHTS:
		command->weights = arg;
		break;
	case FROM:
		command->from = arg;
		break;
	case SKIP_BAD:
		fl_cli_recipe_set(&command->recipe, "skip-bad", NULL);
		break;
	case QUORUM:
		command->reduction.quorum = fl_cli_count("--quorum", arg, 1, UINT64_MAX);
		break;
	case BASE:
		command->reduction.base = arg;
		break;
	case MOMENTS:
		command->reduction.moments = arg;
		break;
	case MOMENTS_OUT:
		command->reduction.moments_out = arg;
		break;
	case SUMMARY:
		command->summary = true;
		break;
	case EXPLAIN:
		command->explain = true;
		break;
	case SAMPLE_RATE:
		command->budget.sample_rate = fl_cli_sample_rate(arg);
		break;
	case ROUND:
		command->round = fl_cli_round(arg);
		break;
	case WEIGHT:
		call->weight = fl_cli_real("--weight", arg, 0, INFINITY);
		call->has_weight = true;
		arguments->live.first_option = "weight";
		break;
	case GRACE:
		call->grace = fl_cli_time("--grace", arg);
		arguments->live.first_option = "grace";
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

int main(int argc, char **argv)
{
	static const struct argp_child children[] = {
		{ &fl_no_sync_argp },
		{ &fl_input_argp },
		{ &fl_listing_argp },
		{ &fl_recipe_argp },
		{ &fl_live_argp },
		{ &fl_central_budget_argp },
		{ 0 },
	};
	static const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.args_doc = "FILE...\n--from RECORDS\n(--server ADDR | --live) FILE",
		.doc = "Combine models into one: their weighted mean, or by another rule.",
		.children = children,
	};
	struct arguments arguments = { 0 };

	fl_cli_parse(&argp, argv, &arguments);
	fl_allreduce_check_budget(&arguments.command);
	if (arguments.live.is_live)
		return fl_allreduce_live(&arguments.command, &arguments.live);
	fl_cli_live_refuse(&arguments.live);
	return fl_allreduce_files(&arguments.command);
}
