/* A run's plan: the options of fl-run that say what it is to do. */
#pragma once
#include "privacy/release.h"
#include "reduce/recipe.h"
#include "select/close.h"
#include "select/select.h"

struct fl_names {
	const char **items;
	size_t count;
};

enum fl_best {
	FL_NO_BEST,
	FL_BEST_MIN,
	FL_BEST_MAX
};

/* Where the tasks are done. */
enum fl_venue {
	FL_HERE,
	FL_SIMULATED,
	FL_AT_SITES,
	FL_AT_SITES_SEALED
};
extern const char *const fl_venue_names[];

/* Which sites get the results. By default all do, with a warning if --where leaves some out. */
enum fl_delivery_choice {
	FL_DELIVER_BY_DEFAULT,
	FL_DELIVER_ALL,
	FL_DELIVER_PARTICIPANTS,
	FL_DELIVER_NONE
};

enum fl_hook {
	FL_HOOK_BEFORE,
	FL_HOOK_SELECT,
	FL_HOOK_REDUCE,
	FL_HOOK_AFTER,
	FL_HOOK_COUNT
};
extern const char *const fl_hook_flags[FL_HOOK_COUNT];

#define FL_GLOBAL_PREFIX "global_" /* For the keys that --after prints. */
#define FL_IN_FLIGHT_MAX 10000
#define FL_UNATTENDED_SITES_MAX 100
#define FL_UNATTENDED_TASKS_MAX 50000
#define FL_ABORTED "the run was aborted"
#define FL_BUFFER_TOO_LARGE "--buffer: %u updates take as many clients, and there are %zu"

/* The plan borrows its strings. A field is zero if its option was not given. */
struct fl_plan {
	const char *name;
	const struct fl_workflow *workflow;
	enum fl_venue venue;
	uint32_t rounds;
	struct fl_names models; /* The paths given by --model. */
	const char *out; /* Without this folder, the coordinator fetches no model from sites. */
	uint32_t save_every;
	enum fl_best best;
	const char *metric; /* The key that `best` goes by, if not "metric". */
	uint32_t patience;
	const char *hooks[FL_HOOK_COUNT]; /* Commands for the shell. */

	struct fl_select_options select;
	double wait; /* Seconds to wait for enough clients. */
	struct fl_close_options close;
	struct fl_recipe recipe;
	struct fl_budget budget;
	bool is_secure;
	bool signs, keeps_updates;
	const char *kit; /* The one that signs. */
	double time_limit;
	struct fl_buffer params; /* As in params.h. */

	uint32_t buffer, max_staleness; /* Those of fedbuff, with their defaults filled in. */
	bool has_max_staleness;

	struct fl_names sites, aggregators, results_to;
	enum fl_delivery_choice delivery;
	const char *start; /* The site that goes first. Without --model, it gives its own. */
	bool is_shuffled; /* --order random */
	bool has_site_models;
	bool is_unattended, aborts;

	bool prints_summary;
	/* Under --as-trainer: where the model goes, and the outer run's token and rounds. */
	const char *output, *outer_token;
	uint32_t outer_rounds;
};

static inline bool fl_plan_is_remote(const struct fl_plan *plan)
{
	return plan->venue >= FL_AT_SITES;
}

/* Whether --save-every keeps this round's result. */
static inline bool fl_plan_saves(const struct fl_plan *plan, uint32_t round)
{
	return plan->save_every && round % plan->save_every == 0;
}

/* Whether the updates are averaged by their reports' weights. */
static inline bool fl_plan_is_weighted(const struct fl_plan *plan)
{
	return fl_recipe_is_weighted(&plan->recipe) && !plan->budget.ledger;
}

static inline bool fl_plan_compresses(const struct fl_plan *plan)
{
	return fl_recipe_has(&plan->recipe, "compress");
}

/* Whether --best goes by a key of --after, and not by one of the reports. */
bool fl_plan_has_global_metric(const struct fl_plan *plan);

/* The index of `name`, or names->count if it is absent. */
size_t fl_names_find(const struct fl_names *names, const char *name);
void fl_names_add(struct fl_names *names, const char *name);
/* Add each id of a list in which each ends with a NUL. */
void fl_names_split(struct fl_names *names, const struct fl_buffer *ids);

/* How many ok reports a round with a cohort of this size needs. It is at least 1, but under a
 * budget it is 0, since a round's success must not show who came. */
size_t fl_plan_quorum(const struct fl_plan *plan, size_t cohort);
void fl_plan_free(struct fl_plan *plan); /* Frees the lists, but not their strings. */
