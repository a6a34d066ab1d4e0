/* What a run is to do. */
#pragma once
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

/* A view. Zero means "not given". */
struct fl_plan {
	const char *name;
	const struct fl_workflow *workflow;
	enum fl_venue venue;
	uint32_t rounds;
	struct fl_names models; /* Paths. Only `evaluate` takes several. */
	const char *out; /* Without it, the coordinator fetches no model. */
	uint32_t save_every;
	enum fl_best best;

	struct fl_select_options select;
	double wait; /* For enough clients. */
	struct fl_close_options close;
	struct fl_recipe recipe;
	double time_limit;

	struct fl_names sites, aggregators, results_to;
	const char *start; /* It goes first, and without a model of the coordinator's offers one. */
	bool is_shuffled; /* --order random */
	bool has_site_models;
};

static inline bool fl_plan_is_remote(const struct fl_plan *plan)
{
	return plan->venue >= FL_AT_SITES;
}

/* The place of `name`, or names->count. */
size_t fl_names_find(const struct fl_names *names, const char *name);
void fl_names_add(struct fl_names *names, const char *name);

/* FL_EUSAGE for options that do not go together. Messages name fl-run's flags. */
enum fl_code fl_plan_check(const struct fl_plan *plan, struct fl_error *err) FL_MUST_USE;
/* The ok reports that a round with this cohort needs. */
size_t fl_plan_quorum(const struct fl_plan *plan, size_t cohort);
void fl_plan_free(struct fl_plan *plan); /* Its lists, but not their strings. */
