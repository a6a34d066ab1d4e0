#include "serve/core/spool.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"

#define LOCK_TIMEOUT 2.0 /* A server that was just killed may take a moment to let go. */

static enum fl_code open_temporary(struct fl_spool *spool, struct fl_error *err)
{
	if (fl_temporary_folder_open(&spool->temporary, "fl-serve-spool.", err) != FL_OK)
		return fl_fail_at(err, "no temporary spool; give --spool");
	spool->path = fl_strdup(spool->temporary.path);
	return FL_OK;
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
	fl_temporary_folder_close(&spool->temporary);
	if (!spool->path)
		return;
	fl_folder_unlock(&spool->lock);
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
