/* Reading and writing a log, such as the state's file. It holds batches of lines, each closed by
 * a commit line whose checksum covers the batch and is seeded with the previous checksum. Anything
 * after the last commit line is a torn tail, left by an interrupted write. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

/* Version 2 has the lines that compacting writes. Any other log stays at 1. */
#define FL_STATE_VERSION 2
#define FL_LOG_LINE_MAX ((size_t)8 << 20) /* A record can grow sixfold by escapes. */
#define FL_LOG_COMMIT "@=commit xxh3="
#define FL_LOG_COMMIT_SIZE (sizeof(FL_LOG_COMMIT) - 1 + 16 + 1)

/* A position between batches. Since checksums chain, it identifies all that comes before it. */
struct fl_mark {
	uint64_t offset, chain;
};

/* Start with `path` set, `fd` -1 and the rest zero. */
struct fl_log {
	const char *path;
	int fd;
	const char *kind; /* NULL for a state. Otherwise the header names this, with version 1. */
	bool is_writable, is_locked;
	bool is_compacted; /* If the log is new, its header then states version 2. */
	struct fl_mark end; /* The end of the batches that are known to be whole. */

	/* The open batch: `flushed` bytes of it are in the file, and `pending` follows them. */
	uint64_t flushed;
	struct fl_buffer pending;
	struct fl_hasher *hasher;
};

enum fl_log_access {
	FL_LOG_PEEK, /* No lock. */
	FL_LOG_READ, /* Writers wait. */
	FL_LOG_WRITE,
	FL_LOG_CREATE,
};

/* Open the file that the path names now, unless it is open already, and lock it. */
enum fl_code fl_log_open(struct fl_log *log, enum fl_log_access access,
			 struct fl_error *err) FL_MUST_USE;
/* Discard the open batch, if there is one, and unlock. */
void fl_log_release(struct fl_log *log);
void fl_log_close(struct fl_log *log);

/* Add whole lines to the open batch. Nothing else may follow `end` (see fl_log_trim). */
enum fl_code fl_log_append(struct fl_log *log, const char *lines, size_t size,
			   struct fl_error *err) FL_MUST_USE;
/* Write the pending lines to the file, so that scans see the open batch. */
enum fl_code fl_log_flush(struct fl_log *log, struct fl_error *err) FL_MUST_USE;
/* Close the open batch. With `sync` the whole log is then durable, even without a batch: a
 * repeated command may be acting on lines whose writer was killed before its sync. */
enum fl_code fl_log_commit(struct fl_log *log, bool sync, struct fl_error *err) FL_MUST_USE;
/* Cut off a torn tail. */
enum fl_code fl_log_trim(struct fl_log *log, struct fl_error *err) FL_MUST_USE;

/* Where the next line will go. */
static inline uint64_t fl_log_size(const struct fl_log *log)
{
	return log->end.offset + log->flushed + log->pending.size;
}

/* A line of a batch, with its newline. The header and commit lines are not shown. */
struct fl_log_line {
	const char *text;
	size_t size;
	struct fl_mark batch; /* Where its batch starts. */
	uint64_t offset;
};

typedef enum fl_code fl_line_visitor(void *context, const struct fl_log_line *line,
				     struct fl_error *err);

/* Put the place of the line at `offset` before the message. */
enum fl_code fl_log_fail_at(const struct fl_log *log, uint64_t offset, struct fl_error *err);
/* Whether the log has a commit line with this checksum, ending at this offset. */
bool fl_log_has_mark(const struct fl_log *log, struct fl_mark mark);
/* Check all that follows `from`, and find the end of the last whole batch. */
enum fl_code fl_log_find_end(const struct fl_log *log, struct fl_mark from, struct fl_mark *end,
			     struct fl_error *err) FL_MUST_USE;
/* Visit the lines of the batches that start from `from` and before the offset `until`. A visitor's
 * failure gets the line's place. The lines are verified only once the scan has succeeded. */
enum fl_code fl_log_scan(const struct fl_log *log, struct fl_mark from, uint64_t until,
			 fl_line_visitor *visit, void *context, struct fl_error *err) FL_MUST_USE;
