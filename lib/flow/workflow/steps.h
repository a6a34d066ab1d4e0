/* The steps that a workflow can ask for. flow/coordinator/coordinator.c performs them. */
#pragma once
#include "flow/workflow/view.h"

/* The names in backquotes are the fields of struct fl_step that a step reads. */
enum fl_step_kind {
	FL_STEP_START, /* Lock and record the run. `path`, unless NULL, is its first model. */

	FL_STEP_SUBMIT, /* Start `task`. If it succeeds, its turn gets `place`. */
	FL_STEP_WAIT, /* Take results until `count` turns are ok, no task is left, or `deadline`. */
	FL_STEP_CANCEL, /* Abort the tasks that still run. Their turns stay without a report. */
	FL_STEP_RECORD, /* Put the results that the state lacks into it. */

	/* Rounds of training, whose results are recorded as reports. */
	FL_STEP_TAKE_TASK, /* Under --as-trainer: go on from the model at `path`. */
	FL_STEP_FIND_MODEL, /* Get the model to go on from. `count` is as for selecting. */
	FL_STEP_SELECT, /* Begin or resume a round of at most `count` updates, unless that is 0. */
	FL_STEP_CLOSE, /* Make its reports final, or stop the run if fewer than `count` are ok. */
	FL_STEP_REDUCE, /* Do `task` at its site, or here if it names none. */
	FL_STEP_PUBLISH, /* Complete the round, with `model` as the run's model. */
	FL_STEP_HALT, /* Stop the run for `reason`. The same command tries the round again. */
	FL_STEP_FINISH, /* Export and deliver the results, and end the run. */

	/* Asynchronous rounds of training, which close, reduce and publish as those above do. */
	FL_STEP_LOAD_FLIGHT, /* Find the tasks that an earlier start left in flight. */
	FL_STEP_OPEN_BUFFER, /* Begin or resume a round. */
	FL_STEP_FILL, /* Draw and start tasks until `count` are in flight, or no client is free. */
	FL_STEP_AWAIT_ARRIVAL, /* Take and record one result, or wait a moment for one. */
	FL_STEP_ABORT_STALE, /* Abort the tasks that the next model leaves over `count` behind. */

	/* Unattended runs, whose rounds the sites perform. */
	FL_STEP_HAND_OUT, /* Give them the plan for all rounds that are left. */
	FL_STEP_FOLLOW, /* Record their rounds until they have finished or stopped. */
	FL_STEP_ABORT, /* Export the latest model, have the sites clean up, and end the command. */

	/* Secure rounds of training. */
	FL_STEP_PLAN_SUM, /* Give the view its transcript: a new one, unless an attempt has one. */
	FL_STEP_EXCHANGE, /* Collect the letters of its next step, and make their list final. */
	FL_STEP_DROP_KEYS, /* Have the next start of the run begin a new attempt. */

	/* Rounds that each score one model, whose results are recorded as cells of a table. */
	FL_STEP_SELECT_SCORERS, /* Choose the sites, once for all models. */
	FL_STEP_OPEN_SCORES, /* Begin with the model at `path`, or else that of the site `owner`. */
	FL_STEP_CLOSE_SCORES, /* Complete the round. With fewer than `count` ok, the run fails. */
	FL_STEP_WRITE_SCORES, /* Write the table, and end the run. */
	FL_STEP_KIND_COUNT
};

struct fl_step {
	enum fl_step_kind kind;
	struct fl_task *task; /* The step owns it. */
	size_t count;
	uint32_t place;
	double deadline;
	const char *path, *owner, *reason;
	struct fl_task_input model;
	bool is_serial; /* For closing: the round's duration is the sum of its turns'. */
	bool is_weighted; /* For closing: the updates will be averaged by their weights. */
};

struct fl_next_steps {
	struct fl_step *items;
	size_t count, capacity;
};

void fl_steps_add(struct fl_next_steps *steps, struct fl_step step);
/* Submit `task` in every turn that has no outcome. Then wait as FL_STEP_WAIT does, and cancel. */
void fl_steps_ask_all(struct fl_next_steps *steps, const struct fl_plan *plan,
		      const struct fl_run_view *view, struct fl_task task, size_t enough);
/* Wait until `enough` turns are ok, no task is left or the round's deadline, and cancel. */
void fl_steps_collect(struct fl_next_steps *steps, const struct fl_run_view *view, size_t enough);
void fl_steps_free(struct fl_next_steps *steps);

/* A copy of `task` for that turn, with its name, site, limits and recipe filled in, and in a secure
 * round its message. */
struct fl_task *fl_task_for_turn(const struct fl_plan *plan, const struct fl_run_view *view,
				 size_t turn, struct fl_task task);
