#include "flow/coordinator/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/memory.h"

/* All of a state's runs share one empty file, and each locks the byte that its name gives. */
static struct flock range_of(const char *name)
{
	return (struct flock){ .l_type = F_WRLCK,
			       .l_start = (off_t)(fl_checksum(name, strlen(name), 0) >> 34),
			       .l_len = 1 };
}

/* A backup locks the byte just past those that runs' names can give. */
static struct flock backup_range(short type)
{
	return (struct flock){ .l_type = type, .l_start = (off_t)1 << 30, .l_len = 1 };
}

static enum fl_code take(const char *path, struct flock range, int *fd, struct fl_error *err)
{
	*fd = open(path,
		   (range.l_type == F_RDLCK ? O_RDONLY : O_RDWR) | O_CREAT | O_NOFOLLOW | O_CLOEXEC,
		   0666);
	if (*fd >= 0 && fcntl(*fd, F_SETLK, &range) == 0)
		return FL_OK;
	if (*fd < 0 || (errno != EAGAIN && errno != EACCES))
		return fl_fail_errno(err, "%s", path);
	if (fcntl(*fd, F_GETLK, &range) == 0 && range.l_pid > 0)
		return fl_fail(err, FL_ELATER, "in use by another fl-run (process %d)",
			       range.l_pid);
	return fl_fail(err, FL_ELATER, "in use by another fl-run");
}

/* The path is resolved, so that a symbolic link to a state leads to the same locks. */
static char *locks_of(const char *state_path)
{
	char *real = realpath(state_path, NULL);
	char *path = fl_format("%s.lock", real ? real : state_path);

	free(real);
	return path;
}

/* Whoever may write the state must be able to lock it, and nobody else should. */
static enum fl_code take_for_state(const char *state_path, struct flock range, int *fd,
				   struct fl_error *err)
{
	char *path = locks_of(state_path);
	const enum fl_code code = take(path, range, fd, err);
	int state = open(state_path, O_PATH | O_CLOEXEC);

	fl_copy_mode(state, *fd);
	fl_close(&state);
	free(path);
	return code;
}

enum fl_code fl_lock_run(const char *state_path, const char *run, int *fd, struct fl_error *err)
{
	const enum fl_code code = take_for_state(state_path, range_of(run), fd, err);

	return code == FL_ELATER ? fl_fail_at(err, "%s: run %s", state_path, run) : code;
}

enum fl_code fl_lock_backup(const char *state_path, int *fd, struct fl_error *err)
{
	return take_for_state(state_path, backup_range(F_RDLCK), fd, err);
}

bool fl_backup_is_locked(int run_lock)
{
	struct flock range = backup_range(F_WRLCK);

	return fcntl(run_lock, F_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

enum fl_code fl_lock_out(const char *folder, int *fd, struct fl_error *err)
{
	char *path = fl_format("%s/.lock", folder);
	const enum fl_code code = take(path, range_of(""), fd, err);

	free(path);
	return code == FL_ELATER ? fl_fail_at(err, "%s", folder) : code;
}

bool fl_run_is_locked(const char *state_path, const char *run, pid_t *pid)
{
	struct flock range = range_of(run);
	char *path = locks_of(state_path);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	const bool is_locked =
		fd >= 0 && fcntl(fd, F_GETLK, &range) == 0 && range.l_type != F_UNLCK;

	*pid = FL_MAX(range.l_pid, 0);
	fl_close(&fd);
	free(path);
	return is_locked;
}
