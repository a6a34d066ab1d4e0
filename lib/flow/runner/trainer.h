/* One call of the trainer, as fl-trainer(7) describes. */
#pragma once
#include <time.h>

#include "base/child.h"
#include "flow/runner/local.h"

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

/* `serial` is never used twice. On failure there is nothing to release. */
enum fl_code fl_trainer_start(struct fl_trainer *trainer, const struct fl_local_options *options,
			      const struct fl_task *task, uint64_t serial,
			      struct fl_error *err) FL_MUST_USE;
/* Call when `output` is readable. False if there was nothing to read. */
bool fl_trainer_read(struct fl_trainer *trainer);
/* Wait for its end, judge its work, and release it. True if somebody killed it, so that another
 * try may do better. Without a `result` the work is thrown away. */
bool fl_trainer_finish(struct fl_trainer *trainer, struct fl_result *result);
