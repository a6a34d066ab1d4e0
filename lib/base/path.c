#include "base/path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

#define LARGE_FILE (16 << 20)

bool fl_is_folder(const char *path)
{
	struct stat status;

	return strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool fl_path_is_within(const char *path, const char *folder)
{
	char inner[PATH_MAX], outer[PATH_MAX];

	return realpath(folder, outer) && realpath(path, inner) &&
	       !strncmp(inner, outer, strlen(outer)) && strchr("/", inner[strlen(outer)]);
}

bool fl_is_mount_point(const char *path)
{
	struct statx status;

	return statx(AT_FDCWD, path, 0, 0, &status) == 0 &&
	       status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

bool fl_path_refers_to(const char *path, int fd)
{
	struct stat named, opened;

	return stat(path, &named) == 0 && fstat(fd, &opened) == 0 &&
	       named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

char *fl_path_parent(const char *path)
{
	size_t length = strlen(path);

	while (length > 1 && path[length - 1] == '/')
		length--;
	while (length > 0 && path[length - 1] != '/')
		length--;
	while (length > 1 && path[length - 1] == '/')
		length--;
	return length ? fl_strndup(path, length) : fl_strdup(".");
}

const char *fl_path_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

static bool is_empty(const char *folder)
{
	DIR *listing = opendir(folder);
	int count = 0;

	if (!listing)
		return false;
	while (count <= 2 && readdir(listing)) /* . and .. */
		count++;
	closedir(listing);
	return count <= 2;
}

static enum fl_code make_folder(const char *path, bool sync, struct fl_error *err)
{
	struct stat status;

	if (mkdir(path, 0777) == 0)
		return sync ? fl_sync_parent(path, err) : FL_OK;

	const int cause = errno == EEXIST ? ENOTDIR : errno;

	/* An empty folder is synced too: its maker may have failed or died before syncing. */
	if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
		return sync && is_empty(path) ? fl_sync_parent(path, err) : FL_OK;
	errno = cause;
	return fl_fail_errno(err, "%s", path);
}

enum fl_code fl_make_folders(const char *path, bool sync, struct fl_error *err)
{
	char *prefix = fl_strdup(path);
	enum fl_code code = FL_OK;

	for (char *at = prefix; code == FL_OK && *at; at++)
		if (*at == '/' && at != prefix) {
			*at = '\0';
			code = make_folder(prefix, sync, err);
			*at = '/';
		}
	free(prefix);
	return code == FL_OK ? make_folder(path, sync, err) : code;
}

enum fl_code fl_sync_parent(const char *path, struct fl_error *err)
{
	char *parent = fl_path_parent(path);
	int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	/* A write-only folder cannot be opened, and some file systems cannot sync a folder. */
	const bool failed = fd < 0 ? errno != EACCES : fsync(fd) != 0 && errno != EINVAL;
	const enum fl_code code = failed ? fl_fail_errno(err, "%s", parent) : FL_OK;

	if (fd >= 0)
		close(fd);
	free(parent);
	return code;
}

/* Only the top folder's failure ends the walk, so that all else is freed around a busy file. */
static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	if (remove(path) == 0 || errno == ENOENT)
		return 0;
	return walk->level && (errno == EBUSY || errno == ENOTEMPTY) ? 0 : -1;
}

enum fl_code fl_remove_tree(const char *path, struct fl_error *err)
{
	struct stat status;

	if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT)
		return FL_OK;
	if (errno != ENOTEMPTY || lstat(path, &status) != 0)
		return fl_fail_errno(err, "%s", path);

	char *parent = fl_path_parent(path);
	char *aside = fl_format("%s/.held-%ju.part", parent, (uintmax_t)status.st_ino);
	const enum fl_code code = rename(path, aside) == 0 ? FL_OK : fl_fail_errno(err, "%s", path);

	free(parent);
	free(aside);
	return code;
}

static void *close_last_use(void *fd)
{
	if (*(int *)fd >= 0)
		close(*(int *)fd);
	free(fd);
	return NULL;
}

/* A file's blocks are freed when its last descriptor is closed. */
int fl_unlink_quickly(const char *path)
{
	struct stat status;
	const bool is_large = lstat(path, &status) == 0 && S_ISREG(status.st_mode) &&
			      status.st_size >= LARGE_FILE;
	int *fd = fl_alloc(1, sizeof(*fd));

	*fd = is_large ? open(path, O_PATH | O_CLOEXEC) : -1;

	const int result = unlink(path), cause = errno;
	pthread_t thread;

	if (*fd >= 0 && pthread_create(&thread, NULL, close_last_use, fd) == 0)
		pthread_detach(thread);
	else
		close_last_use(fd);
	errno = cause;
	return result;
}
