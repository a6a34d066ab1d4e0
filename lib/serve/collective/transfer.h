/* One attempt to move a collective's bytes.
 *
 * All ranks go in step. The transfer wants each one's share of the next step, and runs the step
 * when every share is in and every rank has room for the result. So it holds one window for each
 * rank and a few chunks of result, whatever the length. */
#pragma once
#include "serve/collective/rank_slots.h"

/* Begin with the seats that take part. It ends in fl_collective_commit or fl_collective_fail, which
 * may come before this returns. */
void fl_transfer_start(struct fl_collective *collective);
/* The collective's `go`. */
void fl_transfer_advance(int fd, short what, void *context);
/* Free it, now or when a worker has done with it. Halt or release its members too. Accepts NULL. */
void fl_transfer_drop(struct fl_transfer *transfer);

/* Whether the last step is under way, so that nobody's leaving can stop the commit. */
bool fl_transfer_is_committing(const struct fl_transfer *transfer);
/* When it last made a step; now, if it is making one. */
double fl_transfer_stepped_at(const struct fl_transfer *transfer);
void fl_transfer_put_status(const struct fl_transfer *transfer, struct fl_buffer *line);
