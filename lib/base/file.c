#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

const char *fl_input_name(const char *path)
{
	return fl_text_is(path, "-") ? "standard input" : path;
}

enum fl_code fl_open_input(const char *path, int *fd, struct fl_error *err)
{
	*fd = fl_text_is(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3) :
				      open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	return *fd < 0 ? fl_fail_input(err, "%s", fl_input_name(path)) : FL_OK;
}

enum fl_code fl_open_seekable(const char *path, int *fd, uint64_t *size, struct fl_error *err)
{
	const char *name = fl_input_name(path);
	enum fl_code code = FL_OK;
	struct stat status;

	FL_TRY(fl_open_input(path, fd, err));
	if (fstat(*fd, &status) != 0 || !S_ISREG(status.st_mode) || lseek(*fd, 0, SEEK_CUR) != 0) {
		int stream = *fd;

		code = fl_scratch_file(fd, err);
		if (code == FL_OK)
			code = fl_copy(stream, name, *fd, "scratch file", err);
		if (code == FL_OK && (fstat(*fd, &status) != 0 || lseek(*fd, 0, SEEK_SET) != 0))
			code = fl_fail_errno(err, "%s", name);
		fl_close(&stream);
	}
	if (code == FL_OK)
		*size = (uint64_t)status.st_size;
	else
		fl_close(fd);
	return code;
}

void fl_close(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

enum fl_code fl_read_some(int fd, const char *name, void *bytes, size_t size, size_t *got,
			  struct fl_error *err)
{
	const ssize_t count = TEMP_FAILURE_RETRY(read(fd, bytes, size));

	*got = count < 0 ? 0 : (size_t)count;
	return count < 0 ? fl_fail_input(err, "%s", name) : FL_OK;
}

enum fl_code fl_pread_some(int fd, const char *name, void *bytes, size_t size, uint64_t offset,
			   size_t *got, struct fl_error *err)
{
	for (*got = 0; *got < size;) {
		const ssize_t count = TEMP_FAILURE_RETRY(
			pread(fd, (char *)bytes + *got, size - *got, (off_t)(offset + *got)));

		if (count < 0)
			return fl_fail_input(err, "%s", name);
		if (count == 0)
			break;
		*got += (size_t)count;
	}
	return FL_OK;
}

enum fl_code fl_pread_all(int fd, const char *name, void *bytes, size_t size, uint64_t offset,
			  struct fl_error *err)
{
	size_t got;

	FL_TRY(fl_pread_some(fd, name, bytes, size, offset, &got, err));
	if (got < size)
		return fl_fail(err, FL_EDATA, "%s: truncated: it ends before byte %ju", name,
			       (uintmax_t)(offset + size));
	return FL_OK;
}

enum fl_code fl_write_all(int fd, const char *name, const void *bytes, size_t size,
			  struct fl_error *err)
{
	for (size_t done = 0; done < size;) {
		const ssize_t count =
			TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, size - done));

		if (count < 0)
			return fl_fail_errno(err, "%s", name);
		done += (size_t)count;
	}
	return FL_OK;
}

enum fl_code fl_pwrite_all(int fd, const char *name, const void *bytes, size_t size,
			   uint64_t offset, struct fl_error *err)
{
	for (size_t done = 0; done < size;) {
		const ssize_t count = TEMP_FAILURE_RETRY(pwrite(
			fd, (const char *)bytes + done, size - done, (off_t)(offset + done)));

		if (count < 0)
			return fl_fail_errno(err, "%s", name);
		done += (size_t)count;
	}
	return FL_OK;
}

enum fl_code fl_flush(int fd, const char *name, bool sync, struct fl_error *err)
{
	const int duplicate = sync ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 3);
	const bool failed = sync ? fsync(fd) != 0 : duplicate < 0 || close(duplicate) != 0;

	return failed ? fl_fail_errno(err, "%s", name) : FL_OK;
}

void fl_start_writeback(int fd, uint64_t offset, size_t size)
{
	const uint64_t step = 4 << 20, from = offset / step * step,
		       to = (offset + size) / step * step;

	if (from < to)
		sync_file_range(fd, (off_t)from, (off_t)(to - from), SYNC_FILE_RANGE_WRITE);
}

enum fl_code fl_copy(int from, const char *from_name, int to, const char *to_name,
		     struct fl_error *err)
{
	char *block = fl_alloc_pages(FL_BLOCK_SIZE);
	enum fl_code code;
	size_t got;

	do {
		code = fl_read_some(from, from_name, block, FL_BLOCK_SIZE, &got, err);
		if (code == FL_OK)
			code = fl_write_all(to, to_name, block, got, err);
	} while (code == FL_OK && got > 0);
	free(block);
	return code;
}

/* The kernel shares the blocks, or copies on the server, where the file system can. If that meets
 * an error, fl_copy meets it again and reports it. */
enum fl_code fl_copy_whole(int from, const char *from_name, int to, const char *to_name,
			   struct fl_error *err)
{
	if (lseek(from, 0, SEEK_SET) != 0)
		return fl_fail_errno(err, "%s", from_name);
	while (copy_file_range(from, NULL, to, NULL, (size_t)1 << 30, 0) > 0)
		continue;
	return fl_copy(from, from_name, to, to_name, err);
}

enum fl_code fl_copy_file(const char *from_path, const char *to_path, const char *to_name,
			  struct fl_error *err)
{
	struct stat status;
	int from;

	if (stat(from_path, &status) == 0 && !S_ISREG(status.st_mode))
		return fl_fail(err, FL_EDATA, "%s: not a regular file", from_path);
	FL_TRY(fl_open_input(from_path, &from, err));

	int to = open(to_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	enum fl_code code = to < 0 ? fl_fail_errno(err, "%s", to_name) :
				     fl_copy_whole(from, from_path, to, to_name, err);

	if (code == FL_OK)
		code = fl_flush(to, to_name, false, err);
	fl_close(&to);
	fl_close(&from);
	return code;
}

enum fl_code fl_copy_file_with_folders(const char *from, const char *to, const char *to_name,
				       struct fl_error *err)
{
	char *parent = fl_path_parent(to);
	const enum fl_code code = fl_make_folders(parent, false, err);

	free(parent);
	return code == FL_OK ? fl_copy_file(from, to, to_name, err) : code;
}

enum fl_code fl_check_unchanged(int fd, const char *name, const struct stat *then,
				struct fl_error *err)
{
	struct stat now;

	if (fstat(fd, &now) != 0)
		return fl_fail_errno(err, "%s", name);
	if (now.st_size != then->st_size ||
	    memcmp(&now.st_mtim, &then->st_mtim, sizeof(now.st_mtim)) != 0)
		return fl_fail(err, FL_EDATA, "%s: it changed while it was read", name);
	return FL_OK;
}

enum fl_code fl_read_file(const char *path, size_t limit, struct fl_buffer *contents,
			  struct fl_error *err)
{
	const size_t start = contents->size, step = 65536;
	const char *name = fl_input_name(path);
	struct stat status;
	enum fl_code code;
	size_t got;
	int fd;

	FL_TRY(fl_open_input(path, &fd, err));

	/* A regular file that is too large is refused before it fills the memory. */
	const bool is_too_large = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
				  (uint64_t)status.st_size > limit;

	do {
		code = fl_read_some(fd, name, fl_buffer_reserve(contents, step), step, &got, err);
		fl_buffer_resize(contents, contents->size + got);
		if (is_too_large || contents->size - start > limit)
			code = fl_fail(err, FL_EDATA, "%s: larger than %zu bytes", name, limit);
	} while (code == FL_OK && got > 0);
	fl_close(&fd);
	return code;
}

enum fl_code fl_read_end(int fd, const char *name, size_t most, struct fl_buffer *text,
			 struct fl_error *err)
{
	const uint64_t size = (uint64_t)lseek(fd, 0, SEEK_END);
	const size_t part = FL_MIN(size, most);

	FL_TRY(fl_pread_all(fd, name, fl_buffer_reserve(text, part), part, size - part, err));
	fl_buffer_resize(text, text->size + part);
	return size > most ? FL_NO : FL_OK;
}

const char *fl_scratch_folder(void)
{
	const char *folder = secure_getenv("TMPDIR");

	return folder && *folder ? folder : access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

enum fl_code fl_scratch_file(int *fd, struct fl_error *err)
{
	const char *folder = fl_scratch_folder();

	*fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (*fd < 0 && errno == EOPNOTSUPP) { /* NFS, for example, has no O_TMPFILE. */
		char *path = fl_format("%s/flpipe-XXXXXX", folder);

		*fd = mkostemp(path, O_CLOEXEC);
		if (*fd >= 0)
			unlink(path);
		free(path);
	}
	return *fd < 0 ? fl_fail_errno(err, "scratch file in %s", folder) : FL_OK;
}

bool fl_is_readable(int fd)
{
	return poll(&(struct pollfd){ fd, POLLIN }, 1, 0) > 0;
}

/* flock has no deadline of its own, and a library may not take over SIGALRM to give it one. */
enum fl_code fl_lock(int fd, const char *name, int kind, double timeout, struct fl_error *err)
{
	const double deadline = fl_monotonic() + timeout;
	double pause = 0.0001;

	while (flock(fd, kind | LOCK_NB) != 0) {
		if (errno != EWOULDBLOCK && errno != EINTR)
			return fl_fail_errno(err, "%s: cannot lock", name);
		if (timeout <= 0)
			return fl_fail(err, FL_ELATER, "%s: locked by another process", name);
		if (fl_monotonic() >= deadline)
			return fl_fail(err, FL_ELATER,
				       "%s: still locked by another process after %gs", name,
				       timeout);
		fl_sleep(pause);
		pause = FL_MIN(pause * 1.5, 0.01);
	}
	return FL_OK;
}

void fl_copy_mode(int from, int to)
{
	struct stat status;

	if (fstat(from, &status) != 0)
		return;
	if (fchown(to, status.st_uid, status.st_gid) != 0)
		(void)!fchown(to, (uid_t)-1, status.st_gid);
	fchmod(to, status.st_mode & 0666);
}
