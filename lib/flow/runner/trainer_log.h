/* A client's log, which has all that its trainer printed, and one attempt's part of it. */
#pragma once
#include <sys/types.h>

#include "flow/task/task.h"

#define FL_SHARED_LINES_MAX 100

struct fl_trainer_log {
	char *path;
	off_t start; /* Where the attempt's part begins, or -1 while it has none. */
};

/* The client's log in a runner's folder. The caller frees it. */
char *fl_trainer_log_path(const char *folder, const char *id);
/* Open the log as *fd, and begin the task's part with a heading. A site's heading has the run and
 * the time too. */
enum fl_code fl_trainer_log_begin(struct fl_trainer_log *log, const struct fl_task *task,
				  bool is_site, int *fd, struct fl_error *err) FL_MUST_USE;
void fl_trainer_log_fail(const struct fl_trainer_log *log, const char *reason);
/* The last lines that the trainer printed in this part, or NULL. The caller frees them. */
char *fl_trainer_log_tail(const struct fl_trainer_log *log, unsigned count);
/* Append this part to the run's own log in a site's folder. */
enum fl_code fl_trainer_log_copy(const struct fl_trainer_log *log, const char *folder,
				 const char *run, struct fl_error *err) FL_MUST_USE;

/* Warn "place: reason", and name the client's log in a runner's `folder` if that will say more.
 * `folder` is NULL if the log is on another machine. */
void fl_warn_of_failure(const struct fl_observer *observer, const char *place, const char *reason,
			const char *folder, const char *id);
