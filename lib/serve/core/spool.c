#include "serve/core/spool.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"

#define TEMPORARY_NAME "fl-serve-spool."
#define LOCK_TIMEOUT 2.0 /* A server that was just killed may take a moment to let go. */

/* The lock's file is closed before the folder goes, as NFS would keep it while it is open. */
static void remove_if_abandoned(const char *path)
{
	struct fl_folder_lock lock = FL_FOLDER_UNLOCKED;
	struct fl_error ignored;
	struct stat folder;

	if (lstat(path, &folder) == 0 && S_ISDIR(folder.st_mode) && folder.st_uid == geteuid() &&
	    fl_folder_lock(&lock, path, 0, &ignored) == FL_OK) {
		fl_close(&lock.file);
		(void)!fl_remove_tree(path, &ignored);
	}
	fl_folder_unlock(&lock);
}

static void remove_abandoned(const char *parent)
{
	char *pattern = fl_format("%s/" TEMPORARY_NAME "??????", parent);
	glob_t found;

	if (glob(pattern, GLOB_NOSORT, NULL, &found) == 0)
		for (size_t i = 0; i < found.gl_pathc; i++)
			remove_if_abandoned(found.gl_pathv[i]);
	globfree(&found);
	free(pattern);
}

/* Retries, since another starting server may remove the new folder before it is locked. */
static enum fl_code open_temporary(struct fl_spool *spool, struct fl_error *err)
{
	const char *variable = getenv("TMPDIR");
	const char *usual = access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
	const char *parent = variable && *variable ? variable : usual;

	remove_abandoned(parent);
	for (int attempt = 0; attempt < 100; attempt++) {
		free(spool->path);
		spool->path = fl_format("%s/" TEMPORARY_NAME "XXXXXX", parent);
		if (!mkdtemp(spool->path))
			return fl_fail_errno(err, "%s: no temporary spool; give --spool", parent);
		if (fl_folder_lock(&spool->lock, spool->path, 0, err) == FL_OK &&
		    fl_path_refers_to(spool->path, spool->lock.folder))
			return FL_OK;
		fl_folder_unlock(&spool->lock);
	}
	return fl_fail(err, FL_EIO, "%s: cannot lock a temporary spool; give --spool", parent);
}

/* The spool holds other people's models, so a new one is private. */
static enum fl_code open_lasting(struct fl_spool *spool, struct fl_error *err)
{
	const bool is_new = access(spool->path, F_OK) != 0;

	FL_TRY(fl_make_folders(spool->path, spool->sync, err));
	if (is_new)
		chmod(spool->path, 0700);

	const enum fl_code code = fl_folder_lock(&spool->lock, spool->path, LOCK_TIMEOUT, err);

	return code == FL_ELATER ?
		       fl_fail(err, code, "%s: another server uses this spool", spool->path) :
		       code;
}

enum fl_code fl_spool_open(struct fl_spool *spool, const char *path, bool sync,
			   struct fl_error *err)
{
	*spool = (struct fl_spool){ .path = path ? fl_strdup(path) : NULL,
				    .is_temporary = !path,
				    .sync = path && sync,
				    .lock = FL_FOLDER_UNLOCKED };
	return path ? open_lasting(spool, err) : open_temporary(spool, err);
}

void fl_spool_close(struct fl_spool *spool)
{
	if (!spool->path)
		return;
	fl_folder_unlock(&spool->lock);
	if (spool->is_temporary)
		remove_if_abandoned(spool->path);
	free(spool->path);
	*spool = (struct fl_spool){ 0 };
}

static bool is_missing(const char *path)
{
	return access(path, F_OK) != 0 && errno == ENOENT;
}

enum fl_code fl_spool_walk(const char *folder, bool sync, fl_folder_visit *visit, void *context,
			   struct fl_error *err)
{
	if (is_missing(folder))
		return FL_OK;

	char *entry = fl_format("%s/any", folder);
	const enum fl_code code = sync ? fl_sync_parent(entry, err) : FL_OK;

	free(entry);
	return code == FL_OK ? fl_folder_walk(folder, visit, context, err) : code;
}

enum fl_code fl_spool_remove(const char *path, bool sync, struct fl_error *err)
{
	char *folder = fl_path_parent(path);

	sync = sync && !is_missing(folder);
	free(folder);
	FL_TRY(fl_remove_tree(path, err));
	return sync ? fl_sync_parent(path, err) : FL_OK;
}

enum fl_code fl_spool_make_parent(const char *path, bool sync, struct fl_error *err)
{
	char *folder = fl_path_parent(path);
	const enum fl_code code = fl_make_folders(folder, sync, err);

	free(folder);
	return code;
}

enum fl_code fl_spool_commit(int fd, const char *part, const char *path, bool sync,
			     struct fl_error *err)
{
	FL_TRY(fl_sync_and_rename(fd, path, part, path, sync, err));
	if (!sync || fl_sync_parent(path, err) == FL_OK)
		return FL_OK;
	unlink(path);
	return fl_failure(err);
}

double fl_spool_changed_at(const struct stat *status)
{
	return (double)status->st_mtim.tv_sec + (double)status->st_mtim.tv_nsec / 1e9;
}
