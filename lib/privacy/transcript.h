/* One attempt at a secure sum, by the protocol of Bonawitz and others (2017) for active attackers.
 *
 * In each of five steps, the coordinator collects a letter from the sites that are left, fixes the
 * list of those that answered, and tells them. A transcript is the plan, the letters and the lists,
 * as far as one party knows them. As text it is a series of records:
 *
 *     plan="..."
 *     step=0 site=ID letter=BASE64      for each site that answered
 *     list=0                            the step's list is final
 *
 * The coordinator stores this text, and its message for a step is the part from the step before. */
#pragma once
#include "privacy/curve.h"
#include "privacy/mask_plan.h"
#include "privacy/masks.h"

enum fl_secure_step {
	FL_SECURE_KEYS, /* The letter is a struct fl_public_keys, and then its signature. */
	/* A struct fl_sealed_shares for each site. A message holds only those for its reader. */
	FL_SECURE_SHARES,
	FL_SECURE_BOX, /* The letter is the name of the box, which travels apart. */
	FL_SECURE_VOTE, /* A signature on the list of boxes. */
	/* A share for each site: of its seed if its box came, else of its mask key. */
	FL_SECURE_REVEAL,
	FL_SECURE_STEPS
};

extern const char *const fl_secure_letter_names[FL_SECURE_STEPS]; /* For messages. */

struct fl_public_keys {
	struct fl_curve_point channel; /* To encrypt shares with. */
	struct fl_curve_point mask; /* To agree on masks with. */
};

struct fl_shares {
	struct fl_digest mask_key, seed;
};

struct fl_sealed_shares {
	unsigned char nonce[12], text[sizeof(struct fl_shares)], tag[16];
};

/* Zeroed, it awaits its plan. */
struct fl_transcript {
	struct fl_mask_plan plan;
	size_t threshold;
	unsigned lists; /* The number of final lists, which is also the step under way. */
	/* A letter that has not come is empty. */
	struct fl_buffer letters[FL_SECURE_STEPS][FL_SECURE_SITES_MAX];
};

/* The fewest sites that must stay for all five steps, of so many that begin. */
static inline size_t fl_least_threshold(size_t sites)
{
	return 2 * sites / 3 + 1;
}

static inline bool fl_transcript_has(const struct fl_transcript *transcript, unsigned step,
				     size_t site)
{
	return site < transcript->plan.count && transcript->letters[step][site].size;
}

/* Whether the site is on the list before the step's, and so may take that step. */
static inline bool fl_transcript_admits(const struct fl_transcript *transcript, unsigned step,
					size_t site)
{
	return step ? fl_transcript_has(transcript, step - 1, site) : site < transcript->plan.count;
}

static inline const struct fl_public_keys *fl_transcript_keys(
	const struct fl_transcript *transcript, size_t site)
{
	return (const void *)transcript->letters[FL_SECURE_KEYS][site].data;
}

size_t fl_transcript_count(const struct fl_transcript *transcript, unsigned step);

/* Add text, which need not be trusted. Each list must reach the threshold and lie within the one
 * before. With `verifies`, keys and votes must be signed too. The messages have no place. */
enum fl_code fl_transcript_read(struct fl_transcript *transcript, const char *text, bool verifies,
				struct fl_error *err) FL_MUST_USE;
/* Add a site's whole letter for the step under way, in base64, and verify it. */
enum fl_code fl_transcript_accept(struct fl_transcript *transcript, size_t site, const char *letter,
				  struct fl_error *err) FL_MUST_USE;
void fl_transcript_free(struct fl_transcript *transcript); /* Wipes it, and leaves it zeroed. */

/* Append the whole text; and the message that asks this site to take a step. */
void fl_transcript_put(struct fl_buffer *text, const struct fl_transcript *transcript);
void fl_transcript_put_message(struct fl_buffer *text, const struct fl_transcript *transcript,
			       unsigned step, size_t site);

/* What a site signs in its first letter, and in its vote. */
struct fl_digest fl_keys_digest(const struct fl_transcript *transcript,
				const struct fl_public_keys *keys);
struct fl_digest fl_vote_digest(const struct fl_transcript *transcript);

/* With all five lists: add the masks that cancel those which are left in the sum of the boxes. */
enum fl_code fl_transcript_unmask(const struct fl_transcript *transcript, struct fl_masks *masks,
				  struct fl_error *err) FL_MUST_USE;
