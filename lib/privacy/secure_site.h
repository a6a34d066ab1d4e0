/* A site's part in the secure sums of one run. transcript.h describes the steps.
 *
 * The site's file holds its secrets for the current attempt, each message that it accepted and each
 * letter that it answered with. All of that is synced before a letter is given out, so a repeated
 * message gets the same letter. The file also holds the last round in which the site voted, and
 * that stays for good: a second vote could make it reveal both secrets of a peer. */
#pragma once
#include "privacy/transcript.h"

/* The caller sets the first three fields, and zeroes the rest. */
struct fl_secure_site {
	char *path; /* Freed on closing. */
	const struct fl_kit *kit;
	size_t min_sites;

	uint32_t voted;
	struct fl_site_secrets {
		struct fl_digest channel_key, mask_key, seed;
	} secrets;
	char *messages[FL_SECURE_STEPS], *letters[FL_SECURE_STEPS];
	struct fl_transcript transcript; /* What the messages add up to. */
	size_t self;
};

/* Read the file, if there is one. Close the site, on failure too. */
enum fl_code fl_secure_site_open(struct fl_secure_site *site, struct fl_error *err) FL_MUST_USE;
void fl_secure_site_close(struct fl_secure_site *site);

/* Check the coordinator's message for this step, and set letters[step]. For the box, that is left
 * to fl_secure_site_note_box, unless the site has made one already. After a failure, only close. */
enum fl_code fl_secure_site_answer(struct fl_secure_site *site, unsigned step, const char *message,
				   struct fl_error *err) FL_MUST_USE;
/* Once the message for the box is accepted: add the site's masks; and store what names its box. */
enum fl_code fl_secure_site_add_masks(const struct fl_secure_site *site, struct fl_masks *masks,
				      struct fl_error *err) FL_MUST_USE;
enum fl_code fl_secure_site_note_box(struct fl_secure_site *site, const char *note,
				     struct fl_error *err) FL_MUST_USE;
/* Erase the attempt's secrets, if there are any. */
enum fl_code fl_secure_site_erase(struct fl_secure_site *site, struct fl_error *err) FL_MUST_USE;
