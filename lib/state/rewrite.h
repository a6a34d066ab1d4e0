/* Writing a new log from a state's lines, to replace the state or to stand beside it. The new log
 * appears whole or not at all, and only once it has been replayed without fault. */
#pragma once
#include "base/output.h"
#include "state/state.h"

struct fl_rewrite {
	struct fl_state *source;
	struct fl_output output, index;
	struct fl_log log;
	uint64_t batch; /* The offset of the source's batch that is being copied. */
};

/* A NULL `path` is the source's own, which must then be open for writing. The new log gets the
 * source's owner, mode and version. Close it, on failure too. */
enum fl_code fl_rewrite_open(struct fl_rewrite *rewrite, struct fl_state *source, const char *path,
			     struct fl_error *err) FL_MUST_USE;
/* A line visitor, whose context is the rewrite. It copies the line, and ends a batch where the
 * source does. */
fl_line_visitor fl_rewrite_keep;
/* Add whole lines to the open batch, and empty `lines`. */
enum fl_code fl_rewrite_add(struct fl_rewrite *rewrite, struct fl_buffer *lines,
			    struct fl_error *err) FL_MUST_USE;
enum fl_code fl_rewrite_end_batch(struct fl_rewrite *rewrite, struct fl_error *err) FL_MUST_USE;
/* Put the new log in place. If that is the source's, its index goes first. */
enum fl_code fl_rewrite_commit(struct fl_rewrite *rewrite, struct fl_error *err) FL_MUST_USE;
void fl_rewrite_close(struct fl_rewrite *rewrite);

/* Write a new log at `path`: the source's up to the offset `until`, and then any `lines`. */
enum fl_code fl_state_copy(struct fl_state *source, uint64_t until, struct fl_buffer *lines,
			   const char *path, struct fl_error *err) FL_MUST_USE;
