/* A run's progress as plain data: what a workflow decides from, and the coordinator updates. */
#pragma once
#include "flow/task/task.h"
#include "flow/workflow/plan.h"
#include "privacy/transcript.h"

/* One site's part in a round. It owns its strings and its task. */
struct fl_turn {
	char *site;
	struct fl_task *task; /* Submitted and still without a result, or NULL. */
	enum fl_outcome outcome;
	char *report, *reason, *receipt; /* Each may be NULL. */
	struct fl_label model;
	uint32_t place; /* Where sites train one after another: its place, from 1. Otherwise 0. */
	/* In an asynchronous round, `place` is the order of arrival, and the update has these. */
	uint32_t staleness;
	struct fl_label base;
	uint32_t kept_round; /* The round whose kept state its trainer gets, or 0 if unknown. */
	bool has_kept; /* Its trainer left a new one. */
	bool is_withdrawn; /* It failed because the client was removed. */
	bool is_silent; /* It failed because the site is gone. */
	bool is_refused; /* It failed because the site's owner does not consent. */
	bool is_unrecorded; /* The state does not have its outcome yet. */
};

struct fl_run_view {
	bool has_started;
	uint64_t token; /* The random number that tells apart runs of one name. */
	uint32_t done, rounds; /* How many rounds are complete, and how many are wanted. */
	bool has_ended_early; /* The rest are not wanted after all. */
	bool is_at_sites; /* They have a handout, and carry the run by themselves. */
	size_t width; /* How many tasks can run at once. 0: any number. */

	uint32_t round; /* The round under way, which the fields below describe. 0: none. */
	uint32_t term; /* For the names of its tasks. */
	uint32_t takeovers; /* How many aggregators have failed in this round. */
	uint64_t seed;
	const char *recipe; /* For its tasks, as fl_recipe_put gives it, or NULL. */
	double deadline; /* For its tasks, on the runner's clock. */
	double task_time; /* The seconds that its trainers are asked to keep to, or 0. */
	struct fl_task_input base; /* The model that the round began with. */
	const char *previous; /* The site that made that model in the round before, or NULL. */
	/* There are `count` turns in the order of their sites' ids, and then one more for the
	 * reduction. The `step` in a task's name is the index of its turn, plus a multiple of count
	 * + 1 where a turn has several tasks, as in a secure round. */
	struct fl_turn *turns;
	size_t count;
	bool is_cut_short; /* Some of its tasks were cancelled. */
	bool is_closed; /* Its reports are final. */
	bool is_asynchronous; /* Its tasks do not begin or end with it. */

	bool is_secure; /* Its sites send boxes in the place of updates. */
	const struct fl_transcript *transcript; /* That of its secure sum, once that is planned. */
	bool needs_no_boxes; /* Too few were sampled for a secure sum: it releases only noise. */
};

static inline struct fl_turn *fl_run_view_turn(const struct fl_run_view *view,
					       struct fl_task_name name)
{
	return &view->turns[name.step % (view->count + 1)];
}

/* Replace the turns by a fresh one for each site. */
void fl_run_view_set_sites(struct fl_run_view *view, const struct fl_names *sites);
void fl_run_view_free(struct fl_run_view *view); /* Frees the turns. Accepts a zeroed view. */
size_t fl_run_view_count(const struct fl_run_view *view, enum fl_outcome outcome);
bool fl_run_view_has_news(const struct fl_run_view *view); /* Whether a turn is unrecorded. */
/* How many ok reports the round needs. Clients that were removed do not count in its cohort. */
size_t fl_run_view_quorum(const struct fl_run_view *view, const struct fl_plan *plan);
/* Append the sites whose turns have this outcome, as "a, b and 7 more". */
void fl_run_view_put_sites(struct fl_buffer *text, const struct fl_run_view *view,
			   enum fl_outcome outcome);
/* Append how far the round is from that quorum, and who has failed. */
void fl_run_view_put_shortfall(struct fl_buffer *text, const struct fl_run_view *view,
			       size_t quorum);
/* A random number for the site that depends only on the run's seed and the round. */
uint64_t fl_run_view_draw(const struct fl_run_view *view, const char *site);

void fl_turn_forget(struct fl_turn *turn); /* Make it a turn that has yet to be taken. */
void fl_turn_fail(struct fl_turn *turn, const char *reason);
/* Give the turn the report and the model of its task's result, which a site may have forged. */
enum fl_code fl_turn_accept(struct fl_turn *turn, const struct fl_result *result,
			    struct fl_error *err) FL_MUST_USE;
/* The model that a turn made, with its report's weight or else 1. */
struct fl_task_input fl_turn_model(const struct fl_turn *turn);
