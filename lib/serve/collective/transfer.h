/* One attempt to move a collective's bytes.
 *
 * All ranks move in lockstep. The transfer asks for each rank's share of the next step, and runs
 * the step when every share is in and every rank has room for the result. So it holds one window
 * for each rank and a few chunks of result, whatever the length. */
#pragma once
#include "serve/collective/rank_slots.h"

/* Start with the slots that take part. Unless it is dropped, the transfer commits or fails the
 * collective and frees it, possibly before this returns. */
void fl_transfer_start(struct fl_collective *collective);
/* The callback of the collective's `advance` event: run the next step if nothing is pending. */
void fl_transfer_advance(int fd, short what, void *context);
/* Free it, now or when its worker is done. The caller must halt or release its members. */
void fl_transfer_drop(struct fl_transfer *transfer);

/* Whether the last step is under way, so that nobody's leaving can stop the commit. */
bool fl_transfer_is_committing(const struct fl_transfer *transfer);
/* When it last made a step; the present time if it waits for no rank. */
double fl_transfer_stepped_at(const struct fl_transfer *transfer);
void fl_transfer_put_status(const struct fl_transfer *transfer, struct fl_buffer *line);
