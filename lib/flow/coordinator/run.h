/* A run under way: what the coordinator's steps share. */
#pragma once
#include "flow/coordinator/run_record.h"
#include "flow/runner/model_copy.h"
#include "flow/runner/runner.h"
#include "flow/task/digests.h"
#include "flow/workflow/steps.h"
#include "keys/statement.h"

struct fl_run;
/* Performs one kind of step from steps.h. On FL_NO the round is begun again; see redo.h. */
typedef enum fl_code fl_perform(struct fl_run *run, struct fl_step *step, struct fl_error *err);
/* Puts the unrecorded turns of the run's view into the state. */
typedef enum fl_code fl_record_turns(struct fl_run *run, struct fl_error *err);

/* The tasks of an asynchronous run; see async/flight.h. Its view has a turn for each slot. */
struct fl_flight {
	struct fl_run_view view;
	struct fl_slot {
		/* NULL if the slot is free. Its turn has a copy while it runs. */
		struct fl_task *task;
		double deadline;
		bool was_exploited; /* Oort drew its client from those that it had tried before. */
	} * slots;
	size_t tries; /* How many more tasks the round in hand may draw. */
};

struct fl_run {
	/* The plan in force: context.plan, or `steered` in a round that --before has steered. */
	const struct fl_plan *plan;
	struct fl_plan steered; /* It owns only its parameters. */
	struct fl_state *state;
	const struct fl_observer *observer;
	struct fl_runner *runner; /* NULL until the run has started. */
	struct fl_run_context context;
	struct fl_store store;
	struct fl_run_record record;
	struct fl_buffer recipe;
	struct fl_buffer warned; /* What its reductions have warned of. */
	struct fl_model_copy hook_model; /* The hooks' FL_MODEL. */
	struct fl_buffer round_lines; /* To add to the state with the next commit. */
	int lock; /* The descriptor that holds the run's lock. */

	struct fl_run_view view;
	struct fl_flight flight;
	fl_record_turns *record_turns; /* Set by the step that begins a round. */
	uint32_t state_round; /* The round's number in the state, which other runs may share. */
	struct fl_redo {
		struct fl_buffer lost; /* The labels of the models to make again, between commas. */
		bool remakes_all; /* Make all of them again. */
		bool redraws; /* Give the round up, and draw it anew. */
		size_t count; /* How often the round was begun again. */
		bool amends; /* The round is closed in the state, and open in the view. */
		bool was_closed_here; /* This process closed it. */
		/* How many clients were ever registered, and how many still are, as last read. */
		uint64_t registry;
	} redo;
	struct fl_transcript transcript; /* That of a secure round. */
	struct fl_ledger *ledger; /* NULL without --ledger. */
	double next_clip; /* Under --clip-quantile: the clip that the round in hand has led to. */
	struct fl_evaluation *evaluation; /* The table of scores, if one was begun. */
	struct fl_signed_history {
		struct fl_kit kit;
		struct fl_signers signers; /* The first is the kit's own holder. */
		struct fl_statement entry; /* The newest. */
		struct fl_digests digests;
	} history; /* Zeroed without --sign. */
	/* The runner's totals when this round closed, and when the round before it did. */
	struct fl_traffic traffic, traffic_before;
	uint64_t outsiders; /* A checksum of the last warning of who else gets the results. */

	double exported; /* When last.EXT was written, on fl_monotonic. */
	double waited; /* Seconds spent on sites that had never connected. They count as --wait. */
	bool has_registered_sites, has_selected, has_ended, has_missed_metric;
	bool has_handed_out, was_aborted;
};

/* The time to write in the state: the wall clock, or a simulation's. */
double fl_run_time(const struct fl_run *run);
/* When to give up on work that starts now, at a site that stays online but never answers. */
double fl_run_latest_deadline(const struct fl_run *run);
/* The --deadline of work that starts now, or without that option the latest deadline. */
double fl_run_deadline(const struct fl_run *run);
/* Whether the state has the round that follows the last complete one. */
bool fl_run_has_next_round(const struct fl_run *run);
/* A field that the state has for the round in hand, or NULL. */
const char *fl_run_round_get(const struct fl_run *run, const char *key);
double fl_run_task_time(const struct fl_run *run); /* The --task-time of that round, or 0. */
/* FL_ELATER if the run has been told to stop. */
enum fl_code fl_run_check_stop(const struct fl_run *run, struct fl_error *err) FL_MUST_USE;

/* End a transaction as fl_state_end does, and add the run's record to it. */
enum fl_code fl_run_commit(struct fl_run *run, enum fl_code code, struct fl_error *err) FL_MUST_USE;
/* Store the run's record in a transaction of its own. */
enum fl_code fl_run_save(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
/* Record a new term for `view`, so that its tasks get names that were never used. */
enum fl_code fl_run_begin_term(struct fl_run *run, struct fl_run_view *view,
			       struct fl_error *err) FL_MUST_USE;
/* Wait while a backup is under way, since it copies the files that the run is about to replace. */
enum fl_code fl_run_await_backup(const struct fl_run *run, struct fl_error *err) FL_MUST_USE;
/* Remove every model but the last, the best and those of tasks in flight: from our store alone, or
 * from wherever the runner has them too. */
enum fl_code fl_run_prune_store(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_run_prune(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
