/* A run under way, as the parts of the coordinator share it. */
#pragma once
#include "flow/coordinator/coordinator.h"
#include "flow/coordinator/run_record.h"
#include "flow/workflow/workflow.h"

#define FL_MISSED_DEADLINE "it missed the deadline"

struct fl_run {
	const struct fl_plan *plan;
	struct fl_state *state;
	const struct fl_observer *observer;
	struct fl_runner *runner;
	struct fl_run_context context;
	struct fl_store store;
	struct fl_run_record record;
	struct fl_buffer recipe;
	double exported; /* When last.EXT was written, on fl_monotonic. */
	double waited; /* For newcomers. It counts toward the next round's wait. */
	int locks[2];
};

/* coordinator.c */

/* The time for the state: the wall clock, or a simulation's. */
double fl_run_time(const struct fl_run *run);
/* As fl_state_end, with the record in the batch. */
enum fl_code fl_run_commit(struct fl_run *run, enum fl_code code, struct fl_error *err) FL_MUST_USE;
/* A transaction for the record alone. */
enum fl_code fl_run_save(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
/* Drop every task, and every model but the last and the best. */
enum fl_code fl_run_prune(struct fl_run *run, struct fl_error *err) FL_MUST_USE;

/* cohort.c */

/* The round that `select` names. If it is yet to be drawn, first wait for enough clients. */
enum fl_code fl_run_select(struct fl_run *run, struct fl_select_options select,
			   struct fl_round *round, struct fl_error *err) FL_MUST_USE;
/* Wait, no longer than `patience` or the plan allows, for sites that the server has never seen. */
enum fl_code fl_run_await_sites(struct fl_run *run, const struct fl_names *sites, double patience,
				struct fl_error *err) FL_MUST_USE;
/* The plan's sites, or else all that the server knows, each followed by a NUL. */
enum fl_code fl_run_list_sites(struct fl_run *run, struct fl_buffer *ids,
			       struct fl_error *err) FL_MUST_USE;
void fl_names_split(struct fl_names *names, const struct fl_buffer *ids);

/* wave.c */

/* An agenda being carried out. Results go into the stage's turns. */
struct fl_wave {
	struct fl_stage *stage;
	double deadline; /* On the runner's clock. */
	size_t enough; /* It ends with this many ok turns. 0: it waits for all. */
	/* Put the unrecorded turns into the state. Called now and then, but not at a good end. */
	enum fl_code (*record)(void *context, struct fl_error *err);
	void *context;
};

/* Tasks that it does not wait for are cancelled, and their turns stay open. */
enum fl_code fl_run_wave(struct fl_run *run, const struct fl_wave *wave,
			 const struct fl_agenda *agenda, struct fl_error *err) FL_MUST_USE;
/* Put the stage under a new term, so that its tasks have names that were never used. */
enum fl_code fl_run_begin_term(struct fl_run *run, struct fl_stage *stage,
			       struct fl_error *err) FL_MUST_USE;
/* Do `task` at each of the stage's sites, outside any round and under a new term. */
enum fl_code fl_run_outside_round(struct fl_run *run, struct fl_stage *stage, struct fl_task task,
				  struct fl_error *err) FL_MUST_USE;
/* For work that starts now: when to give up on a site that is online but never answers. */
double fl_run_latest_deadline(const struct fl_run *run);
/* The plan's deadline for such work, else that. */
double fl_run_deadline(const struct fl_run *run);
/* FL_ELATER if the run has been told to stop. */
enum fl_code fl_run_check_stop(const struct fl_run *run, struct fl_error *err) FL_MUST_USE;
void fl_turn_fail(struct fl_turn *turn, const char *reason);
/* Append "a, b and 7 more". */
void fl_stage_put_names(struct fl_buffer *text, const struct fl_stage *stage,
			enum fl_outcome outcome);

/* round.c */

/* Complete the run's next round. */
enum fl_code fl_run_round(struct fl_run *run, struct fl_error *err) FL_MUST_USE;

/* training.c */

enum fl_code fl_run_training(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
/* Make the record's model its best, if that metric is better. */
void fl_run_update_best(struct fl_run *run, double metric);
/* Where the optimiser's moments after that round are. The caller frees it. */
char *fl_run_moments(const struct fl_run *run, uint32_t round);

/* matrix.c */

enum fl_code fl_run_matrix(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
