#include "site_options.h"

#include "base/text.h"
#include "flow/workflow/plan.h"

enum {
	KEY_SITES = FL_FIRST_KEY,
	KEY_START,
	KEY_ORDER,
	KEY_AGGREGATORS,
	KEY_RESULTS_TO,
	KEY_SITE_MODELS,
	KEY_SECURE,
	KEY_DELIVER,
	KEY_SIGN,
	KEY_KEEP_UPDATES,
	KEY_UNATTENDED,
	KEY_ABORT,
};

static const struct argp_option option_list[] = {
	{ "start", KEY_START, "ID", 0, "This site goes first, and without --model gives its own",
	  FL_HELP_WORKFLOWS },
	{ "order", KEY_ORDER, "fixed|random", 0, "cyclic: the order of each pass" },
	{ "aggregators", KEY_AGGREGATORS, "ID,...", 0, "swarm: only these may reduce" },
	{ "site-models", KEY_SITE_MODELS, NULL, 0, "evaluate: score each site's own model too" },
	{ .doc = "At the sites of a --server:", .group = FL_HELP_SITES },
	{ "secure", KEY_SECURE, NULL, 0,
	  "Have the sites mask their updates, and learn only the sum" },
	{ "unattended", KEY_UNATTENDED, NULL, 0,
	  "cyclic, swarm: let the sites carry the run by themselves" },
	{ "abort", KEY_ABORT, NULL, 0, "With --unattended: stop them, and keep the rounds so far" },
	{ "results-to", KEY_RESULTS_TO, "ID,...", 0, "Only these sites receive the results" },
	{ "deliver", KEY_DELIVER, "WHOM", 0,
	  "Send the results to all (default), participants or none" },
	{ "sign", KEY_SIGN, NULL, 0, "Keep a history, signed with --kit, that fl-audit can check",
	  FL_HELP_RESULTS },
	{ "keep-updates", KEY_KEEP_UPDATES, NULL, 0,
	  "With --sign: keep all that each round was made from" },
	{ "sites", KEY_SITES, "ID,...", 0, "Only these take part", FL_HELP_COHORT },
	{ 0 },
};

static const char *site_id(const char *flag, const char *id)
{
	struct fl_error error;

	if (fl_id_check(id, &error) != FL_OK)
		fl_cli_usage("%s: %s", flag, error.message);
	return id;
}

static void add_ids(struct fl_names *names, const char *flag, char *list)
{
	while (list) {
		const char *id = site_id(flag, strsep(&list, ","));

		if (fl_names_find(names, id) < names->count)
			fl_cli_usage("%s: %s is named twice", flag, id);
		fl_names_add(names, id);
	}
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct fl_plan *plan = state->input;

	switch (key) {
	case KEY_SITES:
		add_ids(&plan->sites, "--sites", arg);
		break;
	case KEY_AGGREGATORS:
		add_ids(&plan->aggregators, "--aggregators", arg);
		break;
	case KEY_RESULTS_TO:
		add_ids(&plan->results_to, "--results-to", arg);
		break;
	case KEY_START:
		plan->start = site_id("--start", arg);
		break;
	case KEY_ORDER:
		plan->is_shuffled =
			fl_cli_choice("--order", arg, (const char *[]){ "fixed", "random", NULL });
		break;
	case KEY_DELIVER:
		plan->delivery =
			FL_DELIVER_ALL +
			fl_cli_choice("--deliver", arg,
				      (const char *[]){ "all", "participants", "none", NULL });
		break;
	case KEY_UNATTENDED:
		plan->is_unattended = true;
		break;
	case KEY_ABORT:
		plan->aborts = true;
		break;
	case KEY_SIGN:
		plan->signs = true;
		break;
	case KEY_KEEP_UPDATES:
		plan->keeps_updates = true;
		break;
	case KEY_SECURE:
		plan->is_secure = true;
		break;
	case KEY_SITE_MODELS:
		plan->has_site_models = true;
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

const struct argp fl_site_options_argp = { option_list, parse_option };
