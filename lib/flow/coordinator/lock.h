/* The locks that a run holds for life. They are record locks, which no child inherits and which
 * name their holder. */
#pragma once
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

/* Each gives a descriptor to close at the end, or FL_ELATER at once. */
enum fl_code fl_lock_run(const char *state_path, const char *run, int *fd,
			 struct fl_error *err) FL_MUST_USE;
enum fl_code fl_lock_out(const char *folder, int *fd, struct fl_error *err) FL_MUST_USE;
/* Whether another process has the run. *pid is 0 if that is on another host or out of sight. */
bool fl_run_is_locked(const char *state_path, const char *run, pid_t *pid);
