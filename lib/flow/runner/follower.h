/* Following an unattended run through the server's shared letters, as a site or as the coordinator.
 *
 * Each task's result is one shared letter, and the server keeps the first that it gets of a name.
 * If a task's site is gone, whoever notices posts a failure under that name. So all followers read
 * the same results, and their replicas agree. */
#pragma once
#include "flow/mailbox/orders.h"
#include "flow/workflow/replica.h"

#define FL_HANDOUT_LETTER "handout"

/* The caller sets the fields down to `context`. */
struct fl_follower {
	uint64_t handout; /* The checksum of its text. */
	bool aborts; /* For the coordinator: end the run at the first task that has no result. */
	/* If set, it is called for each letter, before it is sent or used. */
	enum fl_code (*on_letter)(void *context, const struct fl_mail_item *item, bool is_sent,
				  const struct fl_buffer *text, struct fl_error *err);
	/* If set, it is called for each turn that fails. */
	void (*on_failure)(void *context, const struct fl_turn *turn,
			   const struct fl_result *result);
	void *context;

	/* Unless the caller opens it, it is opened from the server's copy of the handout. */
	struct fl_replica replica;
	bool has_begun; /* The server has the handout, so the sites are to follow it. */
	const struct fl_turn *awaited; /* The turn that has no result yet, or NULL. */
	bool is_blocked; /* Its site is gone, and the round cannot do without it. */
	double time; /* When the latest result was posted, in Unix seconds. */
};

/* Read results until a round is complete, which is FL_OK, or there are no more, which is FL_NO.
 * `orders` give the run, and in a private one its parties and keys. A result that cannot be used
 * halts the replica, but a handout that cannot is an error. */
enum fl_code fl_follow(struct fl_follower *follower, struct fl_mail_client *client,
		       const struct fl_orders *orders, struct fl_error *err) FL_MUST_USE;

/* Post a shared letter of this name, or a task's result. Neither fails if the server has one
 * already, or the run is not open to the sender. */
enum fl_code fl_share_letter(const struct fl_follower *follower, struct fl_mail_client *client,
			     const struct fl_orders *orders, const char *name,
			     const struct fl_buffer *text, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_share_result(const struct fl_follower *follower, struct fl_mail_client *client,
			     const struct fl_orders *orders, struct fl_result result,
			     struct fl_error *err) FL_MUST_USE;
