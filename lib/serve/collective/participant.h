/* A rank's call, as the groups see it, whichever protocol it came by.
 *
 * A front end embeds a zeroed member, fills its first four fields and joins. It then hears `begin`,
 * any number of `want` and `result`, and `commit`. At any point it may hear `fail` instead, or
 * `halt` and later another `begin`: someone left midway, and the transfer starts over. */
#pragma once
#include "net/call.h"
#include "serve/core/chunk.h"

struct fl_participant;

/* These may come before fl_groups_join has returned, and must not call the functions below. */
struct fl_front_end {
	/* `send`: its payload will be asked for, from the start. Never so for one that is whole. */
	void (*begin)(struct fl_participant *member, const struct fl_head *head, bool send);
	/* Put the payload's next `size` bytes there, then call fl_participant_filled. */
	void (*want)(struct fl_participant *member, void *bytes, size_t size);
	/* The result's next bytes: hold the chunk to keep them. After false, the whole group waits
	 * for fl_participant_drained. */
	bool (*result)(struct fl_participant *member, struct fl_chunk *chunk);
	/* Forget the result so far, and write no more to what `want` gave. */
	void (*halt)(struct fl_participant *member);
	/* After either of these the member has left, and they may free it. */
	void (*commit)(struct fl_participant *member, const struct fl_receipt *receipt);
	void (*fail)(struct fl_participant *member, const struct fl_error *why);
	/* When its bytes last moved, on fl_monotonic. NULL if whole steps are fine enough. */
	double (*moved_at)(const struct fl_participant *member);
	/* Its timeout has come, but the transfer moves, so it stays. May be NULL. */
	void (*keep_alive)(struct fl_participant *member);
	/* Its groups are not the native ones of the same names. Its calls must have no seq. */
	bool has_own_groups;
};

struct fl_participant {
	const struct fl_front_end *front_end;
	struct fl_call call;
	/* An allreduce's; joining points call.layout here. The groups may take it or free it early,
	 * and the front end frees what is left. */
	struct fl_layout layout;
	struct fl_chunk
		*payload; /* All of it, or NULL to be asked for it in parts. Not released. */

	/* The groups' own. */
	struct fl_driver *driver;
	struct event *timer;
	double waits_since;
	bool input_pending, room_pending;
	bool is_full; /* Since `result` said so. Unlike the debt, this outlasts a halt. */
	bool is_checked; /* Its call agrees with the others', and its layout is gone. */
};

/* Both may be called when nothing is owed. */
void fl_participant_filled(struct fl_participant *member);
void fl_participant_drained(struct fl_participant *member);
/* Start its wait afresh, as a rank that it waits for is on its way. */
void fl_participant_restart_wait(struct fl_participant *member);
/* Its caller has gone. It hears no more, and the others wait for the rank to come again. */
void fl_participant_leave(struct fl_participant *member);
