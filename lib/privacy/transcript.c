#include "privacy/transcript.h"

#include <stdlib.h>

#include "base/memory.h"
#include "keys/pem.h"
#include "record/field.h"

const char *const fl_secure_letter_names[FL_SECURE_STEPS] = { "keys", "shares", "box", "vote",
							      "revealed shares" };

size_t fl_transcript_count(const struct fl_transcript *transcript, unsigned step)
{
	size_t count = 0;

	for (size_t site = 0; site < transcript->plan.count; site++)
		count += fl_transcript_has(transcript, step, site);
	return count;
}

/* The purpose ends with its NUL, and the context has a fixed size, so no bytes can shift. */
static struct fl_digest digest_for(const struct fl_transcript *transcript, const char *purpose,
				   const void *bytes, size_t size)
{
	EVP_MD_CTX *hash = fl_sha256_begin();

	fl_sha256_add(hash, purpose, strlen(purpose) + 1);
	fl_sha256_add(hash, &transcript->plan.context, FL_DIGEST_SIZE);
	fl_sha256_add(hash, bytes, size);
	return fl_sha256_end(hash);
}

struct fl_digest fl_keys_digest(const struct fl_transcript *transcript,
				const struct fl_public_keys *keys)
{
	return digest_for(transcript, "flpipe secure keys", keys, sizeof(*keys));
}

struct fl_digest fl_vote_digest(const struct fl_transcript *transcript)
{
	unsigned char has_box[FL_SECURE_SITES_MAX];

	for (size_t site = 0; site < transcript->plan.count; site++)
		has_box[site] = fl_transcript_has(transcript, FL_SECURE_BOX, site);
	return digest_for(transcript, "flpipe secure vote", has_box, transcript->plan.count);
}

static bool is_new_point(const struct fl_transcript *transcript, const struct fl_curve_point *point)
{
	for (size_t site = 0; site < transcript->plan.count; site++) {
		const struct fl_public_keys *keys = fl_transcript_keys(transcript, site);

		if (keys && (memcmp(&keys->channel, point, sizeof(*point)) == 0 ||
			     memcmp(&keys->mask, point, sizeof(*point)) == 0))
			return false;
	}
	return fl_point_is_valid(point);
}

static bool are_sound_keys(const struct fl_transcript *transcript, size_t site,
			   const struct fl_buffer *letter)
{
	const struct fl_public_keys *keys = (const void *)letter->data;
	const struct fl_digest digest = fl_keys_digest(transcript, keys);

	return fl_mask_plan_has_signed(&transcript->plan, site, &digest, keys + 1,
				       letter->size - sizeof(*keys)) &&
	       is_new_point(transcript, &keys->channel) && is_new_point(transcript, &keys->mask) &&
	       memcmp(&keys->channel, &keys->mask, sizeof(keys->mask)) != 0;
}

/* A letter comes from a site's own stored text, from a message to a site, or from its author. */
enum origin {
	STORED,
	RELAYED,
	AUTHOR
};

static bool is_sound(const struct fl_transcript *transcript, size_t site,
		     const struct fl_buffer *letter, enum origin origin)
{
	const size_t count = transcript->plan.count, sealed = sizeof(struct fl_sealed_shares);
	struct fl_digest vote;

	switch (transcript->lists) {
	case FL_SECURE_KEYS:
		return letter->size > sizeof(struct fl_public_keys) &&
		       (origin == STORED || are_sound_keys(transcript, site, letter));
	case FL_SECURE_SHARES:
		return (origin != AUTHOR && letter->size == sealed) ||
		       (origin != RELAYED && letter->size == count * sealed);
	case FL_SECURE_VOTE:
		vote = fl_vote_digest(transcript);
		return letter->size &&
		       (origin == STORED || fl_mask_plan_has_signed(&transcript->plan, site, &vote,
								    letter->data, letter->size));
	case FL_SECURE_REVEAL:
		return letter->size == count * FL_DIGEST_SIZE;
	default:
		return letter->size;
	}
}

static enum fl_code add_letter(struct fl_transcript *transcript, size_t site, const char *text,
			       enum origin origin, struct fl_error *err)
{
	const unsigned step = transcript->lists;
	const size_t room = text ? strlen(text) : 0;
	struct fl_buffer letter = { 0 };

	if (step == FL_SECURE_STEPS || !fl_transcript_admits(transcript, step, site))
		return fl_fail(err, FL_EDATA, "a list has a site that the one before it lacks");
	if (fl_transcript_has(transcript, step, site))
		return fl_fail(err, FL_EDATA, "a list has %s twice",
			       transcript->plan.sites[site].id);
	fl_buffer_resize(&letter,
			 fl_from_base64(text, (void *)fl_buffer_reserve(&letter, room), room));
	if (is_sound(transcript, site, &letter, origin)) {
		transcript->letters[step][site] = letter;
		return FL_OK;
	}
	fl_buffer_free(&letter);
	return fl_fail(err, FL_EDATA, "the %s of %s: altered, or made for another plan or list",
		       fl_secure_letter_names[step], transcript->plan.sites[site].id);
}

enum fl_code fl_transcript_accept(struct fl_transcript *transcript, size_t site, const char *letter,
				  struct fl_error *err)
{
	return add_letter(transcript, site, letter, AUTHOR, err);
}

static enum fl_code take_plan(struct fl_transcript *transcript, const char *text,
			      struct fl_error *err)
{
	const struct fl_mask_plan *plan = &transcript->plan;
	uint64_t threshold = 0;

	if (!text)
		return fl_fail(err, FL_EDATA, "the plan is missing");
	FL_TRY(fl_mask_plan_parse(&transcript->plan, text, err));
	FL_TRY(fl_field_count(&plan->head, "threshold", FL_REQUIRED, plan->count, &threshold, err));
	if (threshold < FL_MAX(fl_least_threshold(plan->count), 2))
		return fl_fail(err, FL_EDATA, "the threshold %zu is too low for %zu sites",
			       (size_t)threshold, plan->count);
	transcript->threshold = threshold;
	return FL_OK;
}

static enum fl_code take_line(struct fl_transcript *transcript, char *text, enum origin origin,
			      struct fl_error *err)
{
	struct fl_record line;
	uint64_t step = 0;

	FL_TRY(fl_record_parse(&line, text, FL_KEYS_MAX, err));
	if (!transcript->plan.text)
		return take_plan(transcript, fl_record_get(&line, "plan"), err);

	const bool ends_list = fl_record_get(&line, "list");

	FL_TRY(fl_field_count(&line, ends_list ? "list" : "step", FL_REQUIRED, FL_SECURE_STEPS - 1,
			      &step, err));
	if (step != transcript->lists)
		return fl_fail(err, FL_EDATA, "step %u is out of turn", (unsigned)step);
	if (!ends_list)
		return add_letter(
			transcript,
			fl_mask_plan_find(&transcript->plan, fl_record_get(&line, "site")),
			fl_record_get(&line, "letter"), origin, err);
	if (fl_transcript_count(transcript, transcript->lists) < transcript->threshold)
		return fl_fail(err, FL_EDATA,
			       "the list for the %s is short of the threshold of %zu",
			       fl_secure_letter_names[step], transcript->threshold);
	transcript->lists++;
	return FL_OK;
}

enum fl_code fl_transcript_read(struct fl_transcript *transcript, const char *text, bool verifies,
				struct fl_error *err)
{
	struct fl_buffer copy = { 0 };
	enum fl_code code = FL_OK;

	fl_buffer_add_text(&copy, text);
	for (char *rest = copy.data; rest && *rest && code == FL_OK;)
		code = take_line(transcript, strsep(&rest, "\n"), verifies ? RELAYED : STORED, err);
	fl_secret_free(&copy);
	return code;
}

void fl_transcript_free(struct fl_transcript *transcript)
{
	for (size_t step = 0; step < FL_SECURE_STEPS; step++)
		for (size_t site = 0; site < transcript->plan.count; site++)
			fl_secret_free(&transcript->letters[step][site]);
	fl_mask_plan_free(&transcript->plan);
	transcript->threshold = transcript->lists = 0;
}

static void put_plan(struct fl_buffer *text, const struct fl_transcript *transcript)
{
	fl_put(text, "plan", transcript->plan.text);
	fl_put_end(text);
}

/* Append a step's letters. Of shares, `reader` gets only its own, unless it is SIZE_MAX. */
static void put_step(struct fl_buffer *text, const struct fl_transcript *transcript, unsigned step,
		     size_t reader)
{
	const size_t part = sizeof(struct fl_sealed_shares);

	for (size_t site = 0; site < transcript->plan.count; site++) {
		const struct fl_buffer *letter = &transcript->letters[step][site];

		if (!letter->size)
			continue;

		const bool is_cut = step == FL_SECURE_SHARES && reader < letter->size / part;
		char *word =
			fl_to_base64((unsigned char *)letter->data + (is_cut ? reader * part : 0),
				     (int)(is_cut ? part : letter->size));

		fl_put_u64(text, "step", step);
		fl_put(text, "site", transcript->plan.sites[site].id);
		fl_put(text, "letter", word);
		fl_put_end(text);
		free(word);
	}
	if (step < transcript->lists)
		fl_buffer_printf(text, "list=%u\n", step);
}

void fl_transcript_put(struct fl_buffer *text, const struct fl_transcript *transcript)
{
	put_plan(text, transcript);
	for (unsigned step = 0; step < FL_SECURE_STEPS; step++)
		put_step(text, transcript, step, SIZE_MAX);
}

void fl_transcript_put_message(struct fl_buffer *text, const struct fl_transcript *transcript,
			       unsigned step, size_t site)
{
	if (step)
		put_step(text, transcript, step - 1, site);
	else
		put_plan(text, transcript);
}

/* Add the masks that a site which dropped out would have applied, had its box come. */
static enum fl_code add_dropout_masks(const struct fl_transcript *transcript, size_t site,
				      const struct fl_digest *mask_key, struct fl_masks *masks,
				      struct fl_error *err)
{
	struct fl_digest secret;
	struct fl_curve_point point;
	bool is_right =
		fl_point_of(&point, mask_key) &&
		memcmp(&point, &fl_transcript_keys(transcript, site)->mask, sizeof(point)) == 0;

	for (size_t peer = 0; peer < transcript->plan.count && is_right; peer++)
		if (fl_transcript_has(transcript, FL_SECURE_BOX, peer) &&
		    (is_right = fl_point_agree(&secret, mask_key,
					       &fl_transcript_keys(transcript, peer)->mask)))
			fl_masks_add_pair(masks, &secret, &transcript->plan.context, site, peer);
	return is_right ? FL_OK :
			  fl_fail(err, FL_EDATA, "a revealed share of the key of %s is wrong",
				  transcript->plan.sites[site].id);
}

enum fl_code fl_transcript_unmask(const struct fl_transcript *transcript, struct fl_masks *masks,
				  struct fl_error *err)
{
	const struct fl_digest *shares[FL_SECURE_SITES_MAX];
	struct fl_digest secrets[FL_SECURE_SITES_MAX];
	size_t places[FL_SECURE_SITES_MAX], holders = 0;
	enum fl_code code = FL_OK;

	for (size_t site = 0; site < transcript->plan.count; site++)
		if (fl_transcript_has(transcript, FL_SECURE_REVEAL, site)) {
			shares[holders] = (void *)transcript->letters[FL_SECURE_REVEAL][site].data;
			places[holders++] = site;
		}
	fl_shamir_combine(places, shares, transcript->threshold, secrets, transcript->plan.count);
	for (size_t site = 0; site < transcript->plan.count && code == FL_OK; site++)
		if (fl_transcript_has(transcript, FL_SECURE_BOX, site))
			fl_masks_add_own(masks, &secrets[site], &transcript->plan.context, site,
					 true);
		else if (fl_transcript_has(transcript, FL_SECURE_SHARES, site))
			code = add_dropout_masks(transcript, site, &secrets[site], masks, err);
	OPENSSL_cleanse(secrets, sizeof(secrets));
	return code;
}
