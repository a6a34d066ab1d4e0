/* One call of the trainer, as fl-trainer(7) describes. */
#pragma once
#include <time.h>

#include "base/child.h"
#include "flow/task/task.h"

#define FL_DEFAULT_TIME_LIMIT (24 * 3600.0)
#define FL_TRAINER_TRIES 3 /* How often a trainer is started if it keeps being killed. */

/* Everything that the options point to must outlive the runner. */
struct fl_local_options {
	char *const *trainer; /* Its command, ending with NULL. */
	const struct fl_store *store;
	/* The runner makes .work/ and logs/ in this folder, which must be on the store's file
	 * system, and clears .work/ first. FL_KEEP leaves last.EXT and best.EXT here too. */
	const char *folder;
	const char *own_model; /* For FL_OFFER; "{id}" expands. May be NULL. */
	unsigned jobs; /* At least 1. */
	double time_limit; /* The default and the most for a task's own. 0: no such bound. */
	const struct fl_observer *observer;
};

struct fl_trainer {
	const struct fl_local_options *options; /* Its paths are absolute. */
	const struct fl_task *task;
	struct fl_child child;
	int output; /* Its stdout, or -1 after the end of it. */
	int log;
	char *input_path, *output_path, *log_path;
	struct timespec input_time;
	struct fl_buffer line, report;
};

/* Warn "place: reason", and name the client's log in a runner's `folder` if that will say more.
 * `folder` is NULL if the log is on another machine. */
void fl_warn_of_failure(const struct fl_observer *observer, const char *place, const char *reason,
			const char *folder, const char *id);

/* `serial` names the output, so it must not be used twice. A failure leaves nothing to release. */
enum fl_code fl_trainer_start(struct fl_trainer *trainer, const struct fl_local_options *options,
			      const struct fl_task *task, uint64_t serial,
			      struct fl_error *err) FL_MUST_USE;
/* Call when `output` is readable. False if there was nothing to read. */
bool fl_trainer_read(struct fl_trainer *trainer);
/* Wait for the trainer's end, check its work, and release it. True if it was killed, so that
 * another try may do better. With a NULL `result`, the work is thrown away. */
bool fl_trainer_finish(struct fl_trainer *trainer, struct fl_result *result);
