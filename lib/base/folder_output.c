#include "base/folder_output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/memory.h"
#include "base/output.h"
#include "base/text.h"

#define INNER_PART ".flpipe.part"

/* The folder to replace: `path` with its symbolic links followed, and no slash at the end. */
static char *target_of(const char *path)
{
	char *target = realpath(path, NULL);
	size_t length = strlen(path);

	while (length > 1 && path[length - 1] == '/')
		length--;
	return target ? target : fl_strndup(path, length);
}

/* Make and lock the .part folder. The lock is on a file, since NFS cannot lock a folder. The
 * previous holder may remove both while we wait, so this tries again until they stay. */
static enum fl_code claim_part(struct fl_folder_output *output, const char *lock_path,
			       struct fl_error *err)
{
	const double timeout = output->flags & FL_OUTPUT_NO_WAIT ? 0 : FL_LOCK_TIMEOUT;
	const double deadline = fl_monotonic() + FL_LOCK_TIMEOUT;
	struct stat status;

	while (fl_monotonic() < deadline) {
		if (mkdir(output->part_path, 0777) != 0 && errno != EEXIST)
			return fl_fail_errno(err, "%s", output->name);
		if (lstat(output->part_path, &status) == 0 && !S_ISDIR(status.st_mode))
			return fl_fail(err, FL_EIO, "%s: %s is in the way", output->name,
				       output->part_path);
		output->lock = open(lock_path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
		if (output->lock < 0 && errno == ENOENT)
			continue;
		if (output->lock < 0)
			return fl_fail_errno(err, "%s", output->name);
		FL_TRY(fl_lock(output->lock, output->name, LOCK_EX, timeout, err));
		if (fl_path_refers_to(lock_path, output->lock))
			return FL_OK;
		fl_close(&output->lock);
	}
	return fl_fail(err, FL_ELATER, "%s: other processes keep writing it", output->name);
}

static bool may_exist(const char *path)
{
	return access(path, F_OK) == 0 || errno != ENOENT;
}

/* The .part folder may hold the previous target. Before that is deleted, put it back if the target
 * is missing, and make sure that the target is durable. */
static enum fl_code restore_target(const struct fl_folder_output *output, const char *old,
				   struct fl_error *err)
{
	const bool has_old = may_exist(old);

	if (has_old && !may_exist(output->path) && rename(old, output->path) != 0)
		return fl_fail_errno(err, "%s: cannot put %s back", output->name, old);
	if (output->flags & FL_OUTPUT_NO_SYNC || output->is_durable ||
	    !(has_old || may_exist(output->staging)))
		return FL_OK;
	return fl_sync_parent(output->path, err);
}

static bool is_lock(const char *name)
{
	return fl_text_is(name, "lock");
}

static enum fl_code clear_part(const struct fl_folder_output *output, struct fl_error *err)
{
	char *old = fl_format("%s/old", output->part_path); /* From swap_in_steps. */
	const enum fl_code code = restore_target(output, old, err);

	free(old);
	return code == FL_OK ? fl_folder_clear(output->part_path, is_lock, err) : code;
}

static enum fl_code stage(struct fl_folder_output *output, struct fl_error *err)
{
	const bool is_private = output->flags & FL_OUTPUT_PRIVATE;
	struct stat old, here;
	const bool exists = stat(output->path, &old) == 0;

	/* The caller's shell would be left in a folder that is gone. */
	if (exists && stat(".", &here) == 0 && here.st_dev == old.st_dev &&
	    here.st_ino == old.st_ino && !fl_is_mount_point(output->path))
		return fl_fail(err, FL_EUSAGE, "%s: the working directory cannot be replaced",
			       output->name);
	if (exists && !S_ISDIR(old.st_mode))
		return fl_fail(err, FL_EUSAGE, "%s: a file is there, not a folder", output->name);

	char *lock_path = fl_format("%s/lock", output->part_path);
	const enum fl_code code = claim_part(output, lock_path, err);

	free(lock_path);
	if (code != FL_OK)
		return code;
	output->staging = fl_format("%s/new", output->part_path);
	FL_TRY(clear_part(output, err));
	if (mkdir(output->staging, is_private ? 0700 : 0777) != 0)
		return fl_fail_errno(err, "%s", output->name);
	if (exists && !is_private)
		chmod(output->staging, (old.st_mode & 07777) | S_IRWXU);
	return FL_OK;
}

enum fl_code fl_folder_output_open(struct fl_folder_output *output, const char *path,
				   unsigned flags, struct fl_error *err)
{
	*output = (struct fl_folder_output){
		.name = fl_strdup(path), .path = target_of(path), .lock = -1, .flags = flags
	};
	output->part_path = fl_is_folder(output->path) && fl_is_mount_point(output->path) ?
				    fl_format("%s/" INNER_PART, output->path) :
				    fl_part_path(output->path);

	const enum fl_code code = stage(output, err);

	if (code != FL_OK)
		fl_folder_output_close(output);
	return code;
}

/* Whether an entry of the old folder is INNER_PART, the file system's own, or what NFS or FUSE
 * keeps of a removed file while it is open. */
static bool is_system_entry(const char *path)
{
	return fl_text_is(path, INNER_PART) || fl_text_is(path, "lost+found") ||
	       fl_text_starts(fl_path_name(path), ".nfs") ||
	       fl_text_starts(fl_path_name(path), ".fuse_hidden");
}

static enum fl_code check_entry(void *context, const char *path, const struct stat *status,
				struct fl_error *err)
{
	if (is_system_entry(path))
		return FL_NO;

	const struct fl_folder_output *output = context;
	char *successor = fl_format("%s/%s", output->staging, path);
	struct stat staged;
	const bool has_successor = lstat(successor, &staged) == 0;

	free(successor);
	if (has_successor || S_ISDIR(status->st_mode) ||
	    (output->may_drop && output->may_drop(output, path)))
		return FL_OK;
	return fl_fail(err, FL_EUSAGE,
		       "%s: replacing this folder would lose %s; remove it, or name a new folder",
		       output->name, path);
}

enum fl_code fl_folder_output_check(const struct fl_folder_output *output, struct fl_error *err)
{
	if (access(output->path, F_OK) != 0)
		return FL_OK;
	return fl_folder_walk(output->path, check_entry, (void *)output, err);
}

/* A folder to work through, and its name for messages. */
struct place {
	const char *folder, *name;
};

static enum fl_code sync_entry(void *context, const char *path, const struct stat *status,
			       struct fl_error *err)
{
	const struct place *place = context;

	if (is_system_entry(path) || (status && S_ISLNK(status->st_mode)))
		return FL_NO;

	char *whole = fl_format("%s/%s", place->folder, path);
	int fd = open(whole, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	const bool failed = fd < 0 || (fsync(fd) != 0 && errno != EINVAL);
	const enum fl_code code = failed ? fl_fail_errno(err, "%s: %s", place->name, path) : FL_OK;

	fl_close(&fd);
	free(whole);
	return code;
}

enum fl_code fl_folder_sync(const char *folder, const char *name, struct fl_error *err)
{
	struct place place = { folder, name };

	FL_TRY(fl_folder_walk(folder, sync_entry, &place, err));
	return sync_entry(&place, ".", NULL, err);
}

static enum fl_code sync_folder(const struct fl_folder_output *output, const char *folder,
				struct fl_error *err)
{
	return output->flags & FL_OUTPUT_NO_SYNC ? FL_OK :
						   fl_folder_sync(folder, output->name, err);
}

/* The old files all go first, so that a kill leaves an incomplete model and not a mix of two. */
static enum fl_code copy_in(const struct fl_folder_output *output, struct fl_error *err)
{
	FL_TRY(fl_folder_clear(output->path, is_system_entry, err));
	FL_TRY(fl_folder_copy(output->staging, output->path, output->name, false, err));
	return sync_folder(output, output->path, err);
}

/* Without RENAME_EXCHANGE, as on NFS, it takes two renames, and the target is briefly missing. */
static bool swap_in_steps(const struct fl_folder_output *output)
{
	char *old = fl_format("%s/old", output->part_path);
	const bool done =
		rename(output->path, old) == 0 && rename(output->staging, output->path) == 0;

	free(old);
	return done;
}

static bool put_in_place(const struct fl_folder_output *output)
{
	if (rename(output->staging, output->path) == 0)
		return true;
	if (errno != ENOTEMPTY && errno != EEXIST)
		return false;
	if (renameat2(AT_FDCWD, output->staging, AT_FDCWD, output->path, RENAME_EXCHANGE) == 0)
		return true;
	return (errno == EINVAL || errno == ENOSYS) && swap_in_steps(output);
}

enum fl_code fl_folder_output_commit(struct fl_folder_output *output, struct fl_error *err)
{
	const bool sync = !(output->flags & FL_OUTPUT_NO_SYNC);

	FL_TRY(fl_folder_output_check(output, err));
	FL_TRY(sync_folder(output, output->staging, err));
	if (!put_in_place(output))
		FL_TRY(errno == EXDEV || errno == EBUSY ? copy_in(output, err) :
							  fl_fail_errno(err, "%s", output->name));
	if (sync)
		FL_TRY(fl_sync_parent(output->path, err));
	output->is_durable = sync;
	return FL_OK;
}

void fl_folder_output_close(struct fl_folder_output *output)
{
	struct fl_error ignored; /* The next run clears what is left. */

	if (!output->path)
		return;
	if (output->staging && clear_part(output, &ignored) == FL_OK) {
		char *lock_path = fl_format("%s/lock", output->part_path);

		unlink(lock_path);
		free(lock_path);
	}
	fl_close(&output->lock);
	rmdir(output->part_path);
	free(output->staging);
	free(output->name);
	free(output->path);
	free(output->part_path);
	*output = (struct fl_folder_output){ 0 };
}
