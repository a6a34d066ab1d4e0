/* A driver is what calls a member's front end: the collective, mismatch or replay that the member
 * is in. It counts what it waits for from its members, and advances when nothing is pending. */
#pragma once
#include "serve/collective/participant.h"
#include "serve/core/loop.h"

struct fl_driver_calls {
	/* The member has left by itself. */
	void (*left)(struct fl_driver *driver, struct fl_participant *member);
	/* The member's timer has run out: fail the member, or set the timer again. */
	void (*overdue)(struct fl_driver *driver, struct fl_participant *member);
};

struct fl_driver {
	const struct fl_driver_calls *calls;
	struct event_base *loop;
	struct event *advance; /* Fires when `pending` falls to 0. */
	size_t pending; /* How many inputs are wanted, plus results that wait for room. */
};

/* Take the member in, and set its timer. */
void fl_driver_admit(struct fl_driver *driver, struct fl_participant *member, double timeout);
/* Detach the member from its driver, which stops waiting for it. */
void fl_driver_release(struct fl_participant *member);

/* Call the member's front end, and count what is then pending. */
void fl_driver_begin(struct fl_participant *member, const struct fl_head *head, bool send);
void fl_driver_want(struct fl_participant *member, void *bytes, size_t size);
void fl_driver_give(struct fl_participant *member, struct fl_chunk *chunk);
void fl_driver_halt(struct fl_participant *member);
/* These two release the member first. A failure's message gets the group and seq. */
void fl_driver_commit(struct fl_participant *member, const struct fl_receipt *receipt);
void fl_driver_fail(struct fl_participant *member, const struct fl_error *why);

/* The later of `since` and the moment when the member's bytes last moved. */
double fl_participant_moved_at(const struct fl_participant *member, double since);
/* Set the member's timer for its timeout after `moved_at`. False if that has passed. */
bool fl_driver_extend(struct fl_participant *member, double moved_at);
