#include "cli/selection.h"

#include "cli/cli.h"
#include "cli/state.h"
#include "state/clients.h"

enum {
	KEY_FRACTION = FL_FIRST_KEY,
	KEY_ALL,
	KEY_SAMPLE_RATE,
	KEY_MIN,
	KEY_OVERCOMMIT,
	KEY_SEED,
	KEY_SET,
	KEY_QUORUM,
	KEY_DEADLINE,
	KEY_FASTEST,
};

static const struct argp_option cohort_options[] = {
	{ .doc = "Whom a round chooses:", .group = FL_HELP_COHORT },
	{ NULL, 'k', "N", 0, "Choose N clients" },
	{ "fraction", KEY_FRACTION, "F", 0, "Choose this share of the eligible" },
	{ "all", KEY_ALL, NULL, 0, "Choose all of the eligible" },
	{ "sample-rate", KEY_SAMPLE_RATE, "Q", 0,
	  "Choose each of the eligible with the chance Q, in secret, as a privacy budget needs" },
	{ "min", KEY_MIN, "N", 0, "Need N eligible clients (default: -k's, else 1)" },
	{ "overcommit", KEY_OVERCOMMIT, "F", 0, "Choose F times as many, for stragglers" },
	{ "seed", KEY_SEED, "N", 0, "Draw with this seed, not the stored one" },
	{ "set", KEY_SET, "NAME=VALUE", 0, "Store a setting, such as policy=oort; repeatable" },
	{ 0 },
};

static uint32_t client_count(const char *flag, const char *text, uint32_t least)
{
	return (uint32_t)fl_cli_count(flag, text, least, FL_CLIENTS_MAX);
}

static error_t parse_cohort(int key, char *arg, struct argp_state *state)
{
	struct fl_cohort_options *options = state->input;
	struct fl_select_options *select = &options->select;
	struct fl_error error;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &select->filter;
		break;
	case 'k':
		select->k = client_count("-k", arg, 1);
		break;
	case KEY_FRACTION:
		select->fraction = fl_cli_real("--fraction", arg, 1e-9, 1);
		break;
	case KEY_ALL:
		options->takes_all = true;
		break;
	case KEY_SAMPLE_RATE:
		select->sample_rate = fl_cli_sample_rate(arg);
		break;
	case KEY_MIN:
		select->min = client_count("--min", arg, 1);
		break;
	case KEY_OVERCOMMIT:
		select->overcommit = fl_cli_real("--overcommit", arg, 1, 1e6);
		break;
	case KEY_SEED:
		select->seed = fl_cli_count("--seed", arg, 0, UINT64_MAX);
		select->has_seed = true;
		break;
	case KEY_SET:
		if (fl_assign(&select->assignments, arg, &error) != FL_OK)
			fl_cli_usage("--set: %s", error.message);
		break;
	case ARGP_KEY_END:
		if ((select->k > 0) + (select->fraction > 0) + options->takes_all > 1)
			fl_cli_usage("-k, --fraction and --all: give only one");
		if (select->sample_rate &&
		    (select->k || select->fraction || options->takes_all || select->overcommit))
			fl_cli_usage(
				"--sample-rate decides the cohort's size, so give no -k, --fraction, --all or --overcommit");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

const struct argp fl_cohort_argp = {
	cohort_options,
	parse_cohort,
	.children = (const struct argp_child[]){ { &fl_where_argp }, { 0 } },
};

static const struct argp_option close_options[] = {
	{ .doc = "When a round closes:", .group = FL_HELP_CLOSE },
	{ "quorum", KEY_QUORUM, "N", 0,
	  "Close with N ok reports (default: the whole cohort's, or --fastest's K)" },
	{ "deadline", KEY_DEADLINE, "TIME", 0,
	  "Stay open until all have answered, or for TIME since the round opened" },
	{ "fastest", KEY_FASTEST, "K", 0, "On closing, make all but the K fastest late" },
	{ 0 },
};

static error_t parse_close(int key, char *arg, struct argp_state *state)
{
	struct fl_close_options *options = state->input;

	switch (key) {
	case KEY_QUORUM:
		options->quorum = client_count("--quorum", arg, 0);
		options->has_quorum = true;
		break;
	case KEY_DEADLINE:
		options->deadline = fl_cli_time("--deadline", arg);
		options->has_deadline = true;
		break;
	case KEY_FASTEST:
		options->fastest = client_count("--fastest", arg, 1);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

const struct argp fl_close_argp = { close_options, parse_close };
