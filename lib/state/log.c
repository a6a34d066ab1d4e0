#include "state/log.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/clock.h"
#include "base/file.h"

static enum fl_code open_file(struct fl_log *log, enum fl_log_access access, struct fl_error *err)
{
	const int flags = access == FL_LOG_CREATE ? O_RDWR | O_CREAT :
			  access == FL_LOG_WRITE  ? O_RDWR :
						    O_RDONLY;
	struct stat status;

	fl_close(&log->fd);
	/* O_NONBLOCK: opening a named pipe must not hang. */
	log->fd = open(log->path, flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666);
	log->is_writable = access >= FL_LOG_WRITE;
	if (log->fd < 0 && errno == ENOENT && access != FL_LOG_CREATE)
		return fl_fail(err, FL_ENOINPUT, "%s: no such state; fl-register makes one",
			       log->path);
	if (log->fd < 0 || fstat(log->fd, &status) != 0)
		return fl_fail_input(err, "%s", log->path);
	if (S_ISREG(status.st_mode))
		return FL_OK;
	fl_close(&log->fd);
	return fl_fail(err, FL_EDATA, "%s: a state must be a regular file", log->path);
}

enum fl_code fl_log_open(struct fl_log *log, enum fl_log_access access, struct fl_error *err)
{
	const double deadline = fl_monotonic() + FL_LOCK_TIMEOUT;

	do {
		if (log->fd < 0 || !fl_path_names(log->path, log->fd) ||
		    (access >= FL_LOG_WRITE && !log->is_writable))
			FL_TRY(open_file(log, access, err));
		if (access == FL_LOG_PEEK)
			return FL_OK;
		FL_TRY(fl_lock(log->fd, log->path, access == FL_LOG_READ ? LOCK_SH : LOCK_EX,
			       FL_LOCK_TIMEOUT, err));
		log->is_locked = fl_path_names(log->path, log->fd);
	} while (!log->is_locked && fl_monotonic() < deadline);
	return log->is_locked ? FL_OK :
				fl_fail(err, FL_ELATER, "%s: it keeps being replaced", log->path);
}

enum fl_code fl_log_trim(struct fl_log *log, struct fl_error *err)
{
	struct stat status;

	if (fstat(log->fd, &status) != 0 || ((uint64_t)status.st_size > log->end.offset &&
					     ftruncate(log->fd, (off_t)log->end.offset) != 0))
		return fl_fail_errno(err, "%s", log->path);
	return FL_OK;
}

void fl_log_release(struct fl_log *log)
{
	struct fl_error ignored;

	/* Should the cut fail, what stays is a torn tail or a whole batch, and either is sound. */
	if (log->flushed && fl_log_trim(log, &ignored) != FL_OK)
		fl_close(&log->fd);
	log->flushed = 0;
	fl_buffer_resize(&log->pending, 0);
	if (log->is_locked && log->fd >= 0)
		flock(log->fd, LOCK_UN);
	log->is_locked = false;
}

void fl_log_close(struct fl_log *log)
{
	fl_log_release(log);
	fl_close(&log->fd);
	fl_buffer_free(&log->pending);
	fl_hasher_free(log->hasher);
	log->hasher = NULL;
}

static void hash_pending(struct fl_log *log)
{
	if (!log->hasher)
		log->hasher = fl_hasher_new(0);
	if (!log->flushed)
		fl_hasher_reset(log->hasher, log->end.chain);
	fl_hasher_add(log->hasher, fl_buffer_text(&log->pending), log->pending.size);
}

static enum fl_code write_pending(struct fl_log *log, struct fl_error *err)
{
	const uint64_t offset = log->end.offset + log->flushed;
	const enum fl_code code = fl_pwrite_all(log->fd, log->path, log->pending.data,
						log->pending.size, offset, err);

	log->flushed += log->pending.size; /* Even on failure, as a part may need cutting off. */
	fl_buffer_resize(&log->pending, 0);
	return code;
}

enum fl_code fl_log_flush(struct fl_log *log, struct fl_error *err)
{
	if (!log->pending.size)
		return FL_OK;
	hash_pending(log);
	return write_pending(log, err);
}

enum fl_code fl_log_append(struct fl_log *log, const char *lines, size_t size, struct fl_error *err)
{
	if (fl_log_size(log) == 0)
		fl_buffer_printf(&log->pending, FL_LOG_HEADER "%d\n", FL_STATE_VERSION);
	fl_buffer_add(&log->pending, lines, size);
	return log->pending.size >= FL_BLOCK_SIZE / 2 ? fl_log_flush(log, err) : FL_OK;
}

enum fl_code fl_log_commit(struct fl_log *log, bool sync, struct fl_error *err)
{
	uint64_t chain = log->end.chain;
	char text[FL_CHECKSUM_SIZE];

	/* The name first: only the first batch's writer knows that it may not be durable yet. */
	if (sync && log->end.offset == 0)
		FL_TRY(fl_sync_parent(log->path, err));
	if (fl_log_size(log) > log->end.offset) {
		hash_pending(log);
		chain = fl_hasher_value(log->hasher);
		fl_buffer_printf(&log->pending, FL_LOG_COMMIT "%s\n",
				 fl_print_checksum(text, chain));
		FL_TRY(write_pending(log, err));
	}
	if (sync && fdatasync(log->fd) != 0)
		return fl_fail_errno(err, "%s", log->path);
	log->end = (struct fl_mark){ log->end.offset + log->flushed, chain };
	log->flushed = 0;
	return FL_OK;
}
