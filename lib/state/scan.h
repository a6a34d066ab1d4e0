/* Reading the log. Every batch that is read is checked against its commit line. */
#pragma once
#include "state/log.h"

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
/* Whether the log leads up to this mark. */
bool fl_log_has_mark(const struct fl_log *log, struct fl_mark mark);
/* Check all that follows `from`, and find the end of the last whole batch. */
enum fl_code fl_log_find_end(const struct fl_log *log, struct fl_mark from, struct fl_mark *end,
			     struct fl_error *err) FL_MUST_USE;
/* Visit the batches that start at `from` or later and before the offset `until`. A visitor's
 * failure gets the line's place. Believe the lines only once the scan has succeeded. */
enum fl_code fl_log_scan(const struct fl_log *log, struct fl_mark from, uint64_t until,
			 fl_line_visitor *visit, void *context, struct fl_error *err) FL_MUST_USE;
