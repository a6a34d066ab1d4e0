/* The output that waits for one link: its own lines, interleaved with shared chunks. */
#pragma once
#include <sys/queue.h>

#include "net/link.h"
#include "serve/core/chunk.h"

struct fl_outbox {
	STAILQ_HEAD(, fl_piece) pieces;
	struct fl_buffer lines; /* They go after the pieces. Append to them freely. */
	size_t piece_count;
	size_t sent; /* Bytes already written of the first piece, or else of `lines`. */
};

void fl_outbox_init(struct fl_outbox *outbox);
void fl_outbox_free(struct fl_outbox *outbox);
/* Queue the chunk after the lines so far, holding it until it is written. */
void fl_outbox_add(struct fl_outbox *outbox, struct fl_chunk *chunk);
bool fl_outbox_is_empty(const struct fl_outbox *outbox);
/* Whether enough waits to keep the socket busy. */
bool fl_outbox_is_full(const struct fl_outbox *outbox);
/* Write what the socket takes; *moved says whether that was anything. False if the link broke. */
bool fl_outbox_flush(struct fl_outbox *outbox, struct fl_link *link, bool *moved);
