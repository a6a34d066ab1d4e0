/* A participant, or member, is one rank's call as the groups see it, whatever its protocol.
 *
 * A front end embeds a zeroed member, fills its first five fields and calls fl_groups_join. It then
 * gets `begin`, any number of `want` and `result`, and `commit`. At any point it may get `fail`
 * instead, or `halt` and later another `begin`: a rank left midway, and the transfer starts
 * over. */
#pragma once
#include "net/call.h"
#include "serve/core/chunk.h"

struct fl_participant;

/* These may run before fl_groups_join returns, and must not call it or the functions below. Only
 * `want` may call fl_participant_filled. */
struct fl_front_end {
	/* With `send`, `want` will ask for the payload from its start. `send` is false if
	 * member->payload holds all of it. */
	void (*begin)(struct fl_participant *member, const struct fl_head *head, bool send);
	/* Put the payload's next `size` bytes there, then call fl_participant_filled. */
	void (*want)(struct fl_participant *member, void *bytes, size_t size);
	/* The result's next bytes: hold the chunk to keep them. After false, the whole group waits
	 * for fl_participant_drained. */
	bool (*result)(struct fl_participant *member, struct fl_chunk *chunk);
	/* Discard the result so far, and stop writing to the buffer that `want` gave. */
	void (*halt)(struct fl_participant *member);
	/* After either of these the member has left, and they may free it. */
	void (*commit)(struct fl_participant *member, const struct fl_receipt *receipt);
	void (*fail)(struct fl_participant *member, const struct fl_error *why);
	/* When the member's bytes last moved, on fl_monotonic. */
	double (*moved_at)(const struct fl_participant *member);
	/* Tell the caller to keep waiting: its timeout has come, but there is progress. */
	void (*keep_alive)(struct fl_participant *member);
	/* Its groups are separate from native ones of the same names. Its calls have no seq. */
	bool has_own_groups;
};

struct fl_participant {
	const struct fl_front_end *front_end;
	struct fl_call call;
	/* An allreduce's layout; joining points call.layout here. The groups may take it or free it
	 * early, and the front end frees what is left. */
	struct fl_layout layout;
	struct fl_chunk *payload; /* The whole payload, or NULL to use `want`. Only borrowed. */
	const char *kit; /* The name in its kit, or NULL. Only a call with a seq needs it. */

	/* The groups' own. */
	struct fl_driver *driver;
	struct event *timer;
	double waits_since;
	bool input_pending, room_pending;
	bool is_full; /* `result` returned false. Unlike room_pending, this outlasts a halt. */
	bool is_checked; /* Its call agrees with the others', and its layout is freed. */
};

/* Both are harmless when nothing is pending. */
void fl_participant_filled(struct fl_participant *member);
void fl_participant_drained(struct fl_participant *member);
/* Restart the member's timeout, because a rank that it waits for is on its way. */
void fl_participant_restart_wait(struct fl_participant *member);
/* The caller has gone. No callback follows, and the others wait for the rank to return. */
void fl_participant_leave(struct fl_participant *member);
