/* The locks that fl-run holds while it lives. They are POSIX record locks, because no child
 * inherits those, and they tell who holds them. */
#pragma once
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

/* Both set *fd to a descriptor to close at the end. A lock that is taken is FL_ELATER at once. */
enum fl_code fl_lock_run(const char *state_path, const char *run, int *fd,
			 struct fl_error *err) FL_MUST_USE;
enum fl_code fl_lock_out(const char *folder, int *fd, struct fl_error *err) FL_MUST_USE;
/* Make all of the state's runs keep their files, and wait at the end of their rounds, until *fd is
 * closed. */
enum fl_code fl_lock_backup(const char *state_path, int *fd, struct fl_error *err) FL_MUST_USE;
/* Whether anybody holds that lock. `run_lock` is the descriptor from fl_lock_run. */
bool fl_backup_is_locked(int run_lock);
/* Whether another process has locked the run. *pid is 0 if that one cannot be seen from here. */
bool fl_run_is_locked(const char *state_path, const char *run, pid_t *pid);
