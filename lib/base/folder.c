#include "base/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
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

	if (lstat(path, &status) != 0) /* An earlier visit may have removed it. */
		return errno == ENOENT ? FL_OK : fl_fail_input(err, "%s", path);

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

static enum fl_code add_size(void *bytes, const char *path, const struct stat *status,
			     struct fl_error *err)
{
	*(uint64_t *)bytes += S_ISREG(status->st_mode) ? (uint64_t)status->st_size : 0;
	return FL_OK;
}

enum fl_code fl_path_bytes(const char *path, uint64_t *bytes, struct fl_error *err)
{
	struct stat status;

	*bytes = 0;
	if (stat(path, &status) != 0)
		return fl_fail_input(err, "%s", path);
	return S_ISDIR(status.st_mode) ? fl_folder_walk(path, add_size, bytes, err) :
					 add_size(bytes, path, &status, err);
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

struct clearing {
	const char *folder;
	bool (*is_spared)(const char *name);
};

static enum fl_code clear_entry(void *context, const char *name, const struct stat *status,
				struct fl_error *err)
{
	const struct clearing *clearing = context;
	char *path = fl_format("%s/%s", clearing->folder, name);
	const enum fl_code code = clearing->is_spared && clearing->is_spared(name) ?
					  FL_OK :
					  fl_remove_tree(path, err);

	free(path);
	return code == FL_OK ? FL_NO : code;
}

enum fl_code fl_folder_clear(const char *folder, bool (*is_spared)(const char *name),
			     struct fl_error *err)
{
	return fl_folder_walk(folder, clear_entry, &(struct clearing){ folder, is_spared }, err);
}

/* No link is ever made in the folder, so a relative path without ".." cannot leave it. */
enum fl_code fl_create_entry(const char *folder, const char *path, unsigned mode,
			     const char *archive, int *fd, struct fl_error *err)
{
	if (!*path || *path == '/' || fl_text_is(path, "..") || fl_text_starts(path, "../") ||
	    fl_text_ends(path, "/..") || strstr(path, "/../"))
		return fl_fail(err, FL_EDATA, "%s: the path \"%s\" would leave the folder", archive,
			       path);

	char *target = fl_format("%s/%s", folder, path), *parent = fl_path_parent(target);
	const bool is_made =
		fl_make_folders(fd ? parent : target, false, err) == FL_OK &&
		(!fd || (*fd = open(target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)) >= 0);

	free(target);
	free(parent);
	if (is_made)
		return FL_OK;
	if (errno == ENAMETOOLONG)
		return fl_fail(err, FL_EDATA, "%s: the path \"%.60s...\" is too long", archive,
			       path);
	if (errno == EEXIST || errno == ENOTDIR || errno == EISDIR)
		return fl_fail(err, FL_EDATA, "%s: \"%s\" collides with an earlier entry", archive,
			       path);
	return fl_fail_errno(err, "%s: %s", archive, path);
}

/* The folder itself is locked too, since that is the only lock that the first release takes. A
 * caller who may not write to the folder can do no harm there, and takes no lock on the file. */
enum fl_code fl_folder_lock(struct fl_folder_lock *lock, const char *folder, double timeout,
			    struct fl_error *err)
{
	*lock = FL_FOLDER_UNLOCKED;
	if ((lock->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		return fl_fail_input(err, "%s", folder);
	FL_TRY(fl_lock(lock->folder, folder, LOCK_EX, timeout, err));
	if (access(folder, W_OK) != 0)
		return FL_OK;
	lock->file = openat(lock->folder, ".lock", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
	if (lock->file < 0)
		return fl_fail_errno(err, "%s/.lock", folder);
	fl_copy_mode(lock->folder, lock->file);
	return fl_lock(lock->file, folder, LOCK_EX, timeout, err);
}

void fl_folder_unlock(struct fl_folder_lock *lock)
{
	fl_close(&lock->file);
	fl_close(&lock->folder);
}
