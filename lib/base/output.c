#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

char *fl_part_path(const char *path)
{
	const char *name = fl_path_name(path);
	char digest[FL_CHECKSUM_SIZE];
	const int folder_length = (int)(name - path);

	if (strlen(name) > 240) /* The part's name would be too long. */
		name = fl_print_checksum(digest, fl_hash_text(name));
	return fl_format("%.*s.%s.part", folder_length, path, name);
}

/* Create and lock a new part file. Only the holder of a part's lock may remove or rename it. A
 * leftover part is removed, not reused, since its owner and mode may not be ours. */
static enum fl_code claim_part(struct fl_output *output, const char *part, struct fl_error *err)
{
	const double timeout = output->flags & FL_OUTPUT_NO_WAIT ? 0 : FL_LOCK_TIMEOUT;
	const double deadline = fl_monotonic() + FL_LOCK_TIMEOUT;
	const mode_t mode = output->flags & FL_OUTPUT_PRIVATE ? 0600 : 0666;

	while (fl_monotonic() < deadline) {
		output->fd = open(part, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
		const bool is_new = output->fd >= 0;

		if (!is_new && errno == EEXIST) {
			output->fd = open(part, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
			/* The part of a read-only target is read-only too. */
			if (output->fd < 0 && errno == EACCES)
				output->fd = open(part, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
			if (output->fd < 0 && errno == ENOENT)
				continue;
		}
		if (output->fd < 0)
			return fl_fail_errno(err, "%s", output->name);
		FL_TRY(fl_lock(output->fd, output->name, LOCK_EX, timeout, err));
		if (fl_path_refers_to(part, output->fd)) {
			if (is_new)
				return FL_OK;
			if (unlink(part) != 0)
				return fl_fail_errno(err, "%s", part);
		}
		fl_close(&output->fd);
	}
	return fl_fail(err, FL_ELATER, "%s: other processes keep writing it", output->name);
}

static enum fl_code open_part(struct fl_output *output, const struct stat *old,
			      struct fl_error *err)
{
	char *real_path = old ? realpath(output->path, NULL) : NULL;

	if (real_path) { /* Write through a symbolic link, as the shell does. */
		free(output->path);
		output->path = real_path;
	}

	char *part = fl_part_path(output->path);
	const enum fl_code code = claim_part(output, part, err);

	if (code != FL_OK) {
		free(part);
		return code;
	}
	output->part_path = part;
	if (old && !(output->flags & FL_OUTPUT_PRIVATE))
		fchmod(output->fd, old->st_mode & 0777); /* Some file systems have no modes. */
	return FL_OK;
}

bool fl_is_stdout(const char *path)
{
	return fl_text_is(path, "-") || fl_text_is(path, "/dev/stdout");
}

enum fl_code fl_output_open(struct fl_output *output, const char *path, unsigned flags,
			    struct fl_error *err)
{
	struct stat old;
	const bool exists = !fl_is_stdout(path) && stat(path, &old) == 0;
	enum fl_code code;

	*output = (struct fl_output){
		.fd = -1,
		.name = fl_strdup(fl_is_stdout(path) ? "standard output" : path),
		.path = fl_strdup(path),
		.flags = flags,
	};
	if (!*fl_path_name(path) || (exists && S_ISDIR(old.st_mode)))
		code = fl_fail(err, FL_EUSAGE, "%s: a file's name is needed, not a folder's", path);
	else if (fl_is_stdout(path) ||
		 (exists && (!S_ISREG(old.st_mode) || fl_is_mount_point(path))))
		code = fl_scratch_file(&output->fd, err);
	else
		code = open_part(output, exists ? &old : NULL, err);
	if (code != FL_OK)
		fl_output_close(output);
	return code;
}

/* A mounted file is emptied first, so that a kill leaves a short model and not a mix of two. */
static enum fl_code copy_out(struct fl_output *output, bool sync, struct fl_error *err)
{
	const bool is_stdout = fl_is_stdout(output->path);
	int target = is_stdout ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3) :
				 open(output->path, O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOCTTY);
	struct stat status;
	enum fl_code code =
		target < 0 || fstat(target, &status) != 0 || lseek(output->fd, 0, SEEK_SET) != 0 ?
			fl_fail_errno(err, "%s", output->name) :
			fl_copy(output->fd, "scratch file", target, output->name, err);

	if (code == FL_OK)
		code = fl_flush(target, output->name, sync && !is_stdout && S_ISREG(status.st_mode),
				err);
	fl_close(&target);
	return code;
}

enum fl_code fl_sync_and_rename(int fd, const char *name, const char *from, const char *to,
				bool sync, struct fl_error *err)
{
	FL_TRY(fl_flush(fd, name, sync, err));
	return rename(from, to) == 0 ? FL_OK : fl_fail_errno(err, "%s", name);
}

enum fl_code fl_output_commit(struct fl_output *output, struct fl_error *err)
{
	const bool sync = !(output->flags & FL_OUTPUT_NO_SYNC);

	if (!output->part_path)
		return copy_out(output, sync, err);
	FL_TRY(fl_sync_and_rename(output->fd, output->name, output->part_path, output->path, sync,
				  err));
	free(output->part_path);
	output->part_path = NULL;
	return sync ? fl_sync_parent(output->path, err) : FL_OK;
}

void fl_output_close(struct fl_output *output)
{
	if (!output->path)
		return;
	if (output->part_path)
		unlink(output->part_path);
	fl_close(&output->fd);
	free(output->name);
	free(output->path);
	free(output->part_path);
	*output = (struct fl_output){ 0 };
}

enum fl_code fl_write_file(const char *path, const void *bytes, size_t size, unsigned flags,
			   struct fl_error *err)
{
	struct fl_output output;

	FL_TRY(fl_output_open(&output, path, flags, err));

	enum fl_code code = fl_write_all(output.fd, output.name, bytes, size, err);

	if (code == FL_OK)
		code = fl_output_commit(&output, err);
	fl_output_close(&output);
	return code;
}
