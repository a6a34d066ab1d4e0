#include "base/threads.h"
#include "cli/allreduce.h"
#include "cli/cli.h"
#include "cli/recipe.h"

enum key {
	WEIGHTS = FL_FIRST_KEY,
	FROM,
	QUORUM,
	BASE,
	MOMENTS,
	MOMENTS_OUT,
	SUMMARY,
	EXPLAIN,
};

static const struct argp_option options[] = {
	{ "output", 'o', "OUT", 0, "Write the result to this file or DIR/ (default: stdout)" },
	{ "weights", WEIGHTS, "W,W,...", 0, "The files' weights (default: equal)" },
	{ "from", FROM, "RECORDS", 0,
	  "Take the inputs from records: model, and weight or samples" },
	{ "quorum", QUORUM, "N", 0, "Exit 75 with fewer than N good inputs" },
	{ "base", BASE, "MODEL", 0, "The model that the round began with" },
	{ "moments", MOMENTS, "IN", 0, "The optimiser's state, after its first step" },
	{ "moments-out", MOMENTS_OUT, "OUT", 0, "Write its new state here" },
	{ "summary", SUMMARY, NULL, 0, "Print the result's record" },
	{ "explain", EXPLAIN, NULL, 0,
	  "Print a record for each input; without -o, write no model" },
	{ "jobs", 'j', "N", 0, "Use N threads (default: the CPUs, up to 16)" },
	{ 0 },
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct fl_allreduce_command *command = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &command->no_sync;
		state->child_inputs[1] = &command->input_format;
		state->child_inputs[2] = &command->listing;
		state->child_inputs[3] = &command->recipe;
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
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

int main(int argc, char **argv)
{
	static const struct argp_child children[] = {
		{ &fl_no_sync_argp },
		{ &fl_input_format_argp },
		{ &fl_listing_argp },
		{ &fl_recipe_argp, .header = "", .group = 1 },
		{ 0 },
	};
	static const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.args_doc = "FILE...\n--from RECORDS",
		.doc = "Combine models into one: their weighted mean, or by another rule.",
		.children = children,
	};
	struct fl_allreduce_command command = { 0 };

	fl_cli_parse(&argp, argc, argv, &command);
	return fl_allreduce_files(&command);
}
