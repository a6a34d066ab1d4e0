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

/* A view. Zero means "not given". */
struct fl_plan {
	const char *name;
	const struct fl_workflow *workflow;
	uint32_t rounds;
	struct fl_names models; /* Paths. Only `evaluate` takes several. */
	const char *out; /* Without it, the coordinator fetches no model. */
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
