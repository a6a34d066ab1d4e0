/* A workflow says what comes next in a round, from the plan and what has happened in it.
 * It touches nothing else, so a run that starts again comes to the same answer. */
#pragma once
#include "flow/task/task.h"
#include "flow/workflow/plan.h"

/* One site's part in a round. It owns its strings. */
struct fl_turn {
	char *site;
	enum fl_outcome outcome;
	char *report, *reason; /* Either may be NULL. */
	struct fl_label model;
	uint32_t place; /* Where models are handed on: its place in the chain, from 1. */
	bool is_silent, is_unrecorded;
};

/* A round so far. A task's step is the index of its turn. */
struct fl_stage {
	uint32_t round, rounds, term;
	uint32_t takeovers; /* The aggregators that have failed in it. */
	uint64_t seed;
	struct fl_task_input base; /* The model that it began with. */
	const char *previous; /* The site that ended the round before, or NULL. */
	const char *recipe;
	struct fl_turn *turns; /* In the order of ids, and then one more for the aggregator. */
	size_t count;
	bool is_closed; /* No more turns will be taken. */
};

/* Tasks to do side by side. With none, the round is to be closed; and if it is closed, it has
 * led to `product`, or failed if that is empty. */
struct fl_agenda {
	struct fl_task **tasks;
	size_t count, capacity;
	struct fl_task_input product;
};

enum fl_workflow_traits {
	FL_HANDS_ON = 1, /* Turns are taken one after another, and nothing is averaged. */
	FL_REDUCES_AT_SITES = 2,
	FL_ONLY_SCORES = 4, /* Each of its rounds scores one model. */
};

struct fl_workflow {
	const char *name;
	unsigned traits;
	void (*next)(const struct fl_plan *plan, const struct fl_stage *stage,
		     struct fl_agenda *agenda);
};

extern const struct fl_workflow fl_fedavg, fl_cyclic, fl_swarm, fl_evaluate;
const struct fl_workflow *fl_workflow_named(const char *name); /* Or NULL. */

/* A stage in which no turn has been taken. Its other fields are the caller's to set. */
void fl_stage_cast(struct fl_stage *stage, const struct fl_names *sites);
void fl_stage_free(struct fl_stage *stage); /* Accepts a zeroed one. */
size_t fl_stage_count(const struct fl_stage *stage, enum fl_outcome outcome);
/* A site's number in the round's draw. The lowest comes first. */
uint64_t fl_stage_lot(const struct fl_stage *stage, const char *site);
/* The report's `weight`, else `samples`, else NaN. */
double fl_turn_weight(const struct fl_turn *turn);
/* The model that a turn made, with that weight or else 1. */
struct fl_task_input fl_turn_model(const struct fl_turn *turn);

/* Add a copy of `task` for that turn. Its name, limits and recipe are filled in. */
void fl_agenda_add(struct fl_agenda *agenda, const struct fl_plan *plan,
		   const struct fl_stage *stage, size_t turn, struct fl_task task);
/* The same for every turn that has not been taken, each with the base as its input. */
void fl_agenda_add_all(struct fl_agenda *agenda, const struct fl_plan *plan,
		       const struct fl_stage *stage, enum fl_action action,
		       enum fl_audience audience);
/* Have `site`, or if that is NULL the coordinator, reduce the ok turns' models. */
void fl_agenda_add_merge(struct fl_agenda *agenda, const struct fl_plan *plan,
			 const struct fl_stage *stage, const char *site);
void fl_agenda_free(struct fl_agenda *agenda); /* Leaves it empty. */
