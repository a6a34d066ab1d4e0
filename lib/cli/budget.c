#include "cli/budget.h"

#include "cli/cli.h"
#include "state/clients.h"

enum {
	KEY_LEDGER = FL_FIRST_KEY,
	KEY_EPSILON,
	KEY_DELTA,
	KEY_POPULATION,
	KEY_CLIP_QUANTILE,
};

static error_t parse(int key, char *arg, struct argp_state *state)
{
	struct fl_budget *budget = state->input;

	switch (key) {
	case KEY_LEDGER:
		budget->ledger = arg;
		break;
	case KEY_EPSILON:
		budget->epsilon = fl_cli_real("--epsilon", arg, 1e-6, 1e9);
		break;
	case KEY_DELTA:
		budget->delta = fl_cli_real("--delta", arg, FL_DELTA_MIN, 0.5);
		break;
	case KEY_POPULATION:
		budget->population = (uint32_t)fl_cli_count("--population", arg, 1, FL_CLIENTS_MAX);
		break;
	case KEY_CLIP_QUANTILE:
		budget->clip_quantile = fl_cli_real("--clip-quantile", arg, 0.01, 0.99);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

/* The first entries of `options` are the coordinator's alone: a site's list starts after them. */
#define CENTRAL_OPTIONS 3

static const struct argp_option options[] = {
	{ .doc = "Under a privacy budget:", .group = FL_HELP_BUDGET },
	{ "population", KEY_POPULATION, "N", 0, "The number of clients that are sampled from" },
	{ "clip-quantile", KEY_CLIP_QUANTILE, "F", 0,
	  "Adapt the clip, so that this share of the updates is within it" },
	{ "ledger", KEY_LEDGER, "FILE", 0, "Charge each noisy release to the budget in FILE",
	  FL_HELP_BUDGET },
	{ "epsilon", KEY_EPSILON, "E", 0, "The budget's epsilon" },
	{ "delta", KEY_DELTA, "D", 0, "The budget's delta" },
	{ 0 },
};

const struct argp fl_central_budget_argp = { options, parse };
const struct argp fl_budget_argp = { options + CENTRAL_OPTIONS, parse };
