#include "state/log.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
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

#define HEADER "@=%s version="
#define READ_SIZE ((size_t)64 << 10)

static const char *kind_of(const struct fl_log *log)
{
	return log->kind ? log->kind : "state";
}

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
	if (log->fd < 0 && errno == ENOENT && access != FL_LOG_CREATE && !log->kind)
		return fl_fail(err, FL_ENOINPUT, "%s: no such state; fl-register makes one",
			       log->path);
	if (log->fd < 0 || fstat(log->fd, &status) != 0)
		return fl_fail_input(err, "%s", log->path);
	if (S_ISREG(status.st_mode))
		return FL_OK;
	fl_close(&log->fd);
	return fl_fail(err, FL_EDATA, "%s: a %s must be a regular file", log->path, kind_of(log));
}

enum fl_code fl_log_open(struct fl_log *log, enum fl_log_access access, struct fl_error *err)
{
	const double deadline = fl_monotonic() + FL_LOCK_TIMEOUT;

	do {
		if (log->fd < 0 || !fl_path_refers_to(log->path, log->fd) ||
		    (access >= FL_LOG_WRITE && !log->is_writable))
			FL_TRY(open_file(log, access, err));
		if (access == FL_LOG_PEEK)
			return FL_OK;
		FL_TRY(fl_lock(log->fd, log->path, access == FL_LOG_READ ? LOCK_SH : LOCK_EX,
			       FL_LOCK_TIMEOUT, err));
		log->is_locked = fl_path_refers_to(log->path, log->fd);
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

	/* If trimming fails, a torn tail or a whole batch remains, and readers accept both. */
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

	log->flushed += log->pending.size; /* Even on failure: a part may need trimming. */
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
		fl_buffer_printf(&log->pending, HEADER "%d\n", kind_of(log),
				 log->is_compacted ? 2 : 1);
	fl_buffer_add(&log->pending, lines, size);
	return log->pending.size >= FL_BLOCK_SIZE / 2 ? fl_log_flush(log, err) : FL_OK;
}

enum fl_code fl_log_commit(struct fl_log *log, bool sync, struct fl_error *err)
{
	uint64_t chain = log->end.chain;
	char text[FL_CHECKSUM_SIZE];

	/* Sync a new file's name first. Later writers cannot tell that it may not be durable. */
	if (sync && log->end.offset == 0)
		FL_TRY(fl_sync_parent(log->path, err));
	if (fl_log_size(log) > log->end.offset) {
		hash_pending(log);
		chain = fl_hasher_value(log->hasher);
		fl_buffer_printf(&log->pending, FL_LOG_COMMIT "%s\n",
				 fl_print_checksum(text, chain));
		FL_TRY(write_pending(log, err));
		if (!sync && log->is_locked) /* A log that is being rewritten is flushed once. */
			FL_TRY(fl_flush(log->fd, log->path, false, err));
	}
	if (sync && fdatasync(log->fd) != 0)
		return fl_fail_errno(err, "%s", log->path);
	log->end = (struct fl_mark){ log->end.offset + log->flushed, chain };
	log->flushed = 0;
	return FL_OK;
}

struct scan {
	const struct fl_log *log;
	uint64_t until;
	fl_line_visitor *visit;
	void *context;

	struct fl_mark batch;
	struct fl_hasher *hasher;
	struct fl_buffer window;
	uint64_t window_offset;
	size_t hashed; /* How many bytes of the window have been hashed. */
};

/* Only for messages, so it may be slow, and does its best if a read fails. */
static uint64_t line_number(const struct fl_log *log, uint64_t offset)
{
	char *block = fl_alloc(READ_SIZE, 1);
	struct fl_error ignored;
	uint64_t number = 1;
	size_t got = 1;

	for (uint64_t at = 0; at < offset && got; at += got) {
		if (fl_pread_some(log->fd, log->path, block, FL_MIN(READ_SIZE, offset - at), at,
				  &got, &ignored) != FL_OK)
			break;
		for (size_t i = 0; i < got; i++)
			number += block[i] == '\n';
	}
	free(block);
	return number;
}

enum fl_code fl_log_fail_at(const struct fl_log *log, uint64_t offset, struct fl_error *err)
{
	return fl_fail_at(err, "%s:%" PRIu64, log->path, line_number(log, offset));
}

static enum fl_code fail_damaged(const struct scan *scan, uint64_t offset, struct fl_error *err)
{
	const uint64_t last = line_number(scan->log, offset);

	return fl_fail(err, FL_EDATA,
		       "%s:%" PRIu64 ": damaged: lines %" PRIu64 " to %" PRIu64
		       " do not match their checksum",
		       scan->log->path, last, line_number(scan->log, scan->batch.offset), last);
}

static bool parse_commit(const char *line, size_t size, uint64_t *chain)
{
	char digits[FL_CHECKSUM_SIZE] = "";

	if (size != FL_LOG_COMMIT_SIZE || line[size - 1] != '\n' ||
	    memcmp(line, FL_LOG_COMMIT, strlen(FL_LOG_COMMIT)) != 0)
		return false;
	memcpy(digits, line + strlen(FL_LOG_COMMIT), sizeof(digits) - 1);
	return !strpbrk(digits, "ABCDEF") && fl_parse_checksum(digits, chain);
}

static enum fl_code take_line(struct scan *scan, size_t start, size_t size, struct fl_error *err)
{
	const struct fl_log_line line = { scan->window.data + start, size, scan->batch,
					  scan->window_offset + start };
	uint64_t chain;

	if (!parse_commit(line.text, size, &chain)) {
		if (!scan->visit || line.offset == 0 ||
		    scan->visit(scan->context, &line, err) == FL_OK)
			return FL_OK;
		return fl_log_fail_at(scan->log, line.offset, err);
	}
	fl_hasher_add(scan->hasher, scan->window.data + scan->hashed, start - scan->hashed);
	if (fl_hasher_value(scan->hasher) != chain)
		return fail_damaged(scan, line.offset, err);
	fl_hasher_reset(scan->hasher, chain);
	scan->hashed = start + size;
	scan->batch = (struct fl_mark){ line.offset + size, chain };
	return FL_OK;
}

/* Take the window's whole lines, and slide it past them. */
static enum fl_code take_lines(struct scan *scan, struct fl_error *err)
{
	struct fl_buffer *window = &scan->window;
	const char *newline;
	size_t start = 0;

	while (scan->batch.offset < scan->until &&
	       (newline = memchr(window->data + start, '\n', window->size - start))) {
		const size_t size = (size_t)(newline + 1 - window->data) - start;

		FL_TRY(take_line(scan, start, size, err));
		start += size;
	}
	/* flpipe writes no line this long. Skip it: it is torn, or will fail its checksum. */
	if (window->size - start > FL_LOG_LINE_MAX)
		start = window->size;
	fl_hasher_add(scan->hasher, window->data + scan->hashed, start - scan->hashed);
	fl_buffer_drop(window, start);
	scan->window_offset += start;
	scan->hashed = 0;
	return FL_OK;
}

/* Leaves `window_offset` at the end of what was read. */
static enum fl_code run_scan(struct scan *scan, struct fl_error *err)
{
	struct fl_buffer *window = &scan->window;
	enum fl_code code = FL_OK;
	size_t got = 1;

	scan->hasher = fl_hasher_new(scan->batch.chain);
	scan->window_offset = scan->batch.offset;
	while (code == FL_OK && got && scan->batch.offset < scan->until) {
		code = fl_pread_some(scan->log->fd, scan->log->path,
				     fl_buffer_reserve(window, READ_SIZE), READ_SIZE,
				     scan->window_offset + window->size, &got, err);
		if (code == FL_OK) {
			fl_buffer_resize(window, window->size + got);
			code = take_lines(scan, err);
		}
	}
	scan->window_offset += window->size;
	fl_buffer_free(window);
	fl_hasher_free(scan->hasher);
	return code;
}

enum fl_code fl_log_scan(const struct fl_log *log, struct fl_mark from, uint64_t until,
			 fl_line_visitor *visit, void *context, struct fl_error *err)
{
	struct scan scan = { log, until, visit, context, .batch = from };

	if (run_scan(&scan, err) != FL_OK) {
		const struct fl_error first = *err;

		/* A visitor may have failed on damaged data. If so, report the damage instead. */
		scan = (struct scan){ log, until, .batch = from };
		if (run_scan(&scan, err) == FL_OK)
			*err = first;
		return fl_failure(err);
	}
	/* Only our own open batch may lack its commit line. */
	if (scan.batch.offset < until && !(log->flushed && scan.batch.offset == log->end.offset))
		return fail_damaged(&scan, scan.window_offset, err);
	return FL_OK;
}

/* Accept the header, or a prefix of it left by a torn write. Other files must never be trimmed. */
static enum fl_code check_header(const struct fl_log *log, struct fl_error *err)
{
	const unsigned newest = log->kind ? 1 : FL_STATE_VERSION;
	char header[32], text[64] = "", *end;
	const size_t prefix = (size_t)snprintf(header, sizeof(header), HEADER, kind_of(log));
	size_t got;

	FL_TRY(fl_pread_some(log->fd, log->path, text, sizeof(text) - 1, 0, &got, err));
	if (got <= prefix && memcmp(text, header, got) == 0)
		return FL_OK;

	const unsigned long version = strtoul(text + prefix, &end, 10);

	if (!fl_text_starts(text, header) || version == 0 ||
	    (end < text + got && *end != '\n' && *end != ' '))
		return fl_fail(err, FL_EDATA, "%s:1: not a %s file", log->path, kind_of(log));
	if (version > newest)
		return fl_fail(err, FL_EDATA,
			       "%s:1: %s version %lu needs a newer flpipe; this one reads %u",
			       log->path, kind_of(log), version, newest);
	return FL_OK;
}

/* Refuse a tail that differs from a commit line in at most one byte. A torn write never leaves one,
 * but a flipped bit does, and trimming it would silently lose a committed batch. */
static enum fl_code check_tail(const struct scan *scan, struct fl_error *err)
{
	static const char shape[] = "\n" FL_LOG_COMMIT "################\n";
	char tail[sizeof(shape) - 1];
	size_t got, differences = 0;

	if (scan->window_offset - scan->batch.offset < sizeof(tail))
		return FL_OK;
	FL_TRY(fl_pread_some(scan->log->fd, scan->log->path, tail, sizeof(tail),
			     scan->window_offset - sizeof(tail), &got, err));
	for (size_t i = 0; i < sizeof(tail); i++)
		differences += i >= got || (shape[i] == '#' ? !isxdigit((unsigned char)tail[i]) :
							      shape[i] != tail[i]);
	return differences <= 1 ? fail_damaged(scan, scan->window_offset - 1, err) : FL_OK;
}

enum fl_code fl_log_find_end(const struct fl_log *log, struct fl_mark from, struct fl_mark *end,
			     struct fl_error *err)
{
	struct scan scan = { log, UINT64_MAX, .batch = from };

	FL_TRY(check_header(log, err));
	FL_TRY(run_scan(&scan, err));
	FL_TRY(check_tail(&scan, err));
	*end = scan.batch;
	return FL_OK;
}

bool fl_log_has_mark(const struct fl_log *log, struct fl_mark mark)
{
	char line[FL_LOG_COMMIT_SIZE];
	struct fl_error ignored;
	uint64_t chain;

	return mark.offset >= sizeof(line) &&
	       fl_pread_all(log->fd, log->path, line, sizeof(line), mark.offset - sizeof(line),
			    &ignored) == FL_OK &&
	       parse_commit(line, sizeof(line), &chain) && chain == mark.chain;
}
