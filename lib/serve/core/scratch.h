/* A scratch file that the loop fills and reads back, while workers wait for the disk. The first
 * write creates it, and a read starts only after everything added before it is written. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "serve/core/workers.h"

struct fl_scratch;

/* `on_room` is called whenever a write has ended. */
struct fl_scratch *fl_scratch_new(struct fl_workers *workers, void (*on_room)(void *context),
				  void *context);
/* No callback follows. Accepts NULL. */
void fl_scratch_free(struct fl_scratch *scratch);

/* Fails if an earlier write did. */
enum fl_code fl_scratch_add(struct fl_scratch *scratch, const void *bytes, size_t size,
			    struct fl_error *err) FL_MUST_USE;
/* Whether to wait for `on_room` before adding more. */
bool fl_scratch_is_full(const struct fl_scratch *scratch);

struct fl_scratch_read {
	void *bytes;
	size_t size;
	uint64_t offset;
	void (*done)(void *context, const struct fl_error *failure); /* NULL if it succeeded. */
	void *context;
};

/* Start a read, cancelling any unfinished one, whose `bytes` are then left alone. A zeroed `read`
 * only cancels. */
void fl_scratch_read(struct fl_scratch *scratch, struct fl_scratch_read read);
