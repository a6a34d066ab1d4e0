#include "base/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "base/text.h"

struct walk {
	fl_folder_visit *visit;
	void *context;
	size_t root_length;
};

static int is_real_entry(const struct dirent *entry)
{
	return !fl_text_is(entry->d_name, ".") && !fl_text_is(entry->d_name, "..");
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
	return strcmp((*a)->d_name, (*b)->d_name);
}

static enum fl_code walk_folder(const struct walk *walk, const char *folder, struct fl_error *err);

static enum fl_code walk_entry(const struct walk *walk, const char *path, struct fl_error *err)
{
	struct stat status;

	if (lstat(path, &status) != 0)
		return fl_fail_input(err, "%s", path);

	const enum fl_code code =
		walk->visit(walk->context, path + walk->root_length + 1, &status, err);

	if (code == FL_OK && S_ISDIR(status.st_mode))
		return walk_folder(walk, path, err);
	return code == FL_NO ? FL_OK : code;
}

static enum fl_code walk_folder(const struct walk *walk, const char *folder, struct fl_error *err)
{
	struct dirent **entries;
	const int count = scandir(folder, &entries, is_real_entry, by_name);
	enum fl_code code = FL_OK;

	if (count < 0)
		return fl_fail_input(err, "%s", folder);
	for (int i = 0; i < count; i++) {
		char *path = fl_format("%s/%s", folder, entries[i]->d_name);

		if (code == FL_OK)
			code = walk_entry(walk, path, err);
		free(path);
		free(entries[i]);
	}
	free(entries);
	return code;
}

enum fl_code fl_folder_walk(const char *folder, fl_folder_visit *visit, void *context,
			    struct fl_error *err)
{
	const struct walk walk = { visit, context, strlen(folder) };

	return walk_folder(&walk, folder, err);
}

struct tree_copy {
	const char *from, *to, *name;
	bool skips_hidden;
};

static enum fl_code copy_entry(void *context, const char *path, const struct stat *status,
			       struct fl_error *err)
{
	const struct tree_copy *copy = context;

	if (copy->skips_hidden && S_ISDIR(status->st_mode) && *fl_path_name(path) == '.')
		return FL_NO;

	char *from = fl_format("%s/%s", copy->from, path), *to = fl_format("%s/%s", copy->to, path);
	const enum fl_code code = S_ISDIR(status->st_mode) ?
					  fl_make_folders(to, false, err) :
					  fl_copy_file(from, to, copy->name, err);

	free(from);
	free(to);
	return code;
}

enum fl_code fl_folder_copy(const char *from, const char *to, const char *name, bool skips_hidden,
			    struct fl_error *err)
{
	return fl_folder_walk(from, copy_entry, &(struct tree_copy){ from, to, name, skips_hidden },
			      err);
}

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

static enum fl_code clear_part(const struct fl_folder_output *output, struct fl_error *err)
{
	char *old = fl_format("%s/old", output->part_path); /* From swap_in_steps. */
	enum fl_code code = restore_target(output, old, err);

	if (code == FL_OK)
		code = fl_remove_tree(old, err);
	free(old);
	return code == FL_OK ? fl_remove_tree(output->staging, err) : code;
}

static enum fl_code stage(struct fl_folder_output *output, struct fl_error *err)
{
	const bool is_private = output->flags & FL_OUTPUT_PRIVATE;
	struct stat old, here;
	const bool exists = stat(output->path, &old) == 0;

	/* The caller's shell would be left in a folder that is gone. */
	if (exists && stat(".", &here) == 0 && here.st_dev == old.st_dev &&
	    here.st_ino == old.st_ino)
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
	output->part_path = fl_part_path(output->path);

	const enum fl_code code = stage(output, err);

	if (code != FL_OK)
		fl_folder_output_close(output);
	return code;
}

static enum fl_code check_entry(void *context, const char *path, const struct stat *status,
				struct fl_error *err)
{
	const struct fl_folder_output *output = context;
	char *successor = fl_format("%s/%s", output->staging, path);
	struct stat staged;
	const bool has_successor = lstat(successor, &staged) == 0;

	free(successor);
	if (has_successor || S_ISDIR(status->st_mode) ||
	    (output->may_drop && output->may_drop(path)))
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

static enum fl_code sync_entry(void *context, const char *path, const struct stat *status,
			       struct fl_error *err)
{
	const struct fl_folder_output *output = context;

	if (status && S_ISLNK(status->st_mode))
		return FL_OK;

	char *staged = fl_format("%s/%s", output->staging, path);
	int fd = open(staged, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	const bool failed = fd < 0 || (fsync(fd) != 0 && errno != EINVAL);
	const enum fl_code code = failed ? fl_fail_errno(err, "%s: %s", output->name, path) : FL_OK;

	fl_close(&fd);
	free(staged);
	return code;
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
	if (sync) {
		FL_TRY(fl_folder_walk(output->staging, sync_entry, output, err));
		FL_TRY(sync_entry(output, ".", NULL, err));
	}
	if (!put_in_place(output))
		return fl_fail_errno(err, "%s", output->name);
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
