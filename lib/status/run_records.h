/* Where the runs stand, for scripts. Call fl_state_read_whole first. */
#pragma once
#include <sys/types.h>

#include "flow/coordinator/run_record.h"
#include "rounds/query.h"

enum fl_run_status {
	FL_RUN_RUNNING,
	FL_RUN_COMPLETE,
	FL_RUN_STOPPED,
	FL_RUN_INTERRUPTED
};

/* The keys that a run's line may have, separated by spaces. */
extern const char fl_run_keys[];

/* FL_ENOINPUT unless the state has this run. NULL passes. */
enum fl_code fl_run_check_known(struct fl_state *state, const char *run,
				struct fl_error *err) FL_MUST_USE;
/* The name of the run whose note is at this place, if that is `wanted` or `wanted` is NULL. */
const char *fl_run_wanted_at(struct fl_tables *tables, uint32_t place, const char *wanted);
/* The status as of the state's snapshot. *pid is the run's process, or 0 if that is not known. */
enum fl_run_status fl_run_status_of(struct fl_state *state, const char *run, pid_t *pid);
/* Append the fields of a run's line, from `run` on. */
void fl_run_put_fields(struct fl_buffer *line, struct fl_state *state, const char *run);
/* Append a line for each run of the query. */
void fl_runs_put_lines(struct fl_buffer *lines, struct fl_state *state,
		       const struct fl_status_query *query);
