/* Whom a private run's models are sealed to.
 *
 * A small audience is named site by site. A large one gets a group's key, since otherwise each of
 * its sites would handle a card and a sealed key for every other. The key changes with the members.
 * The latest keys are kept, sealed to their members, in the store's file `keys`, in the form of
 * orders. */
#pragma once
#include "flow/mailbox/orders.h"
#include "flow/runner/roster.h"
#include "flow/runner/runner.h"

struct fl_keyring {
	const struct fl_run_context *run;
	const struct fl_roster *roster;
	const struct fl_kit *kit;
	struct fl_orders issued;
	/* For each audience, a checksum of its members, or 0 if they are named one by one. */
	uint64_t members[FL_AUDIENCE_COUNT];
	bool knows_members; /* The caller clears this when the roster changes. */
};

/* Read the keys of earlier starts. The caller frees `issued`, on failure too. */
enum fl_code fl_keyring_load(struct fl_keyring *keyring, struct fl_error *err) FL_MUST_USE;
/* Add parties for the sites in these audiences, a bit for each, and issue keys as needed. */
enum fl_code fl_keyring_add_readers(struct fl_keyring *keyring, struct fl_orders *orders,
				    unsigned audiences, struct fl_error *err) FL_MUST_USE;
/* Add the site's copies of the keys. */
void fl_keyring_add_keys(const struct fl_keyring *keyring, struct fl_orders *orders,
			 const char *site);
