/* The groups' side of a member. Its host is the collective or the replay that it takes part in. */
#pragma once
#include "serve/collective/participant.h"
#include "serve/core/loop.h"

struct fl_driver_calls {
	/* The member has left by itself. */
	void (*left)(struct fl_driver *driver, struct fl_participant *member);
	/* Its timer has run out: see that it fails, or set the timer again. */
	void (*overdue)(struct fl_driver *driver, struct fl_participant *member);
};

struct fl_driver {
	const struct fl_driver_calls *calls;
	struct event_base *loop;
	struct event *advance; /* Is set off when the last debt is paid. */
	size_t pending; /* Input that is wanted, and results that wait for room. */
};

/* Take the member in, and set its timer. */
void fl_driver_admit(struct fl_driver *driver, struct fl_participant *member, double timeout);
/* The member is no longer this host's, and owes it nothing. */
void fl_driver_release(struct fl_participant *member);

/* The front end's calls, with the debts that they make. */
void fl_driver_begin(struct fl_participant *member, const struct fl_head *head, bool send);
void fl_driver_want(struct fl_participant *member, void *bytes, size_t size);
void fl_driver_give(struct fl_participant *member, struct fl_chunk *chunk);
void fl_driver_halt(struct fl_participant *member);
/* These release it first. A failure gets the call's place. */
void fl_driver_commit(struct fl_participant *member, const struct fl_receipt *receipt);
void fl_driver_fail(struct fl_participant *member, const struct fl_error *why);

/* The later of `since` and the moment when the member's bytes last moved. */
double fl_participant_moved_at(const struct fl_participant *member, double since);
/* False if its timeout has passed since `moved_at`. Otherwise its timer is set for that. */
bool fl_driver_extend(struct fl_participant *member, double moved_at);
