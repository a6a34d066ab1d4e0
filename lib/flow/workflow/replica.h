/* One party's copy of an unattended run. Every site, and the coordinator while it is there, gives
 * the same results to the same workflow, and so comes to the same tasks. It does no I/O.
 *
 * It begins from a handout: the text of the plan, with the run's progress and its cohort. */
#pragma once
#include "base/text.h"
#include "flow/workflow/workflow.h"

enum fl_replica_stage {
	FL_REPLICA_WAITING, /* For a result, unless it has yet to take its next steps. */
	FL_REPLICA_PUBLISHED, /* The view holds a round that is complete. */
	FL_REPLICA_FINISHED,
	FL_REPLICA_HALTED
};

struct fl_replica {
	struct fl_plan plan;
	struct fl_run_view view; /* Its base is the newest model, even between rounds. */
	enum fl_replica_stage stage;
	struct fl_buffer halt; /* Why it has halted. */
	uint64_t options; /* The checksum that was given to fl_handout_put. */
	double time; /* When that was called, in Unix seconds. */
	char *text; /* It holds the plan's strings. */
	char maker[FL_ID_MAX + 1]; /* That of the newest model. */
};

/* Append a handout. `view` has a turn for each site of the cohort, with its kept_round, and the
 * run's token, done, term, seed, task_time, recipe, base and previous. `options` lets a later start
 * tell whether it would hand out the same. */
void fl_handout_put(struct fl_buffer *text, const struct fl_plan *plan,
		    const struct fl_run_view *view, uint64_t options);
/* The text need not be trusted. Free the replica, on failure too. */
enum fl_code fl_replica_open(struct fl_replica *replica, const char *handout,
			     struct fl_error *err) FL_MUST_USE;
void fl_replica_free(struct fl_replica *replica); /* Leaves it zeroed. */

/* Whether the site trains or may reduce. */
bool fl_replica_has_member(const struct fl_replica *replica, const char *site);
/* Take the workflow's steps until a result is needed, and return the first turn that needs one.
 * NULL at any other stage. From FL_REPLICA_PUBLISHED, the next call goes on. */
struct fl_turn *fl_replica_advance(struct fl_replica *replica);
/* Whether the round could do without that turn's site. */
bool fl_replica_can_pass_over(const struct fl_replica *replica, const struct fl_turn *turn);
/* Give the turn its task's result. One that does not fit the task fails the turn. */
void fl_replica_take(struct fl_replica *replica, struct fl_turn *turn,
		     const struct fl_result *result);
void fl_replica_halt(struct fl_replica *replica, const char *reason);
