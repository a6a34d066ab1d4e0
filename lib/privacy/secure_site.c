#include "privacy/secure_site.h"

#include <openssl/rand.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "keys/pem.h"
#include "record/field.h"
#include "record/stored_format.h"

#define FILE_MAX ((size_t)16 << 20)

static const struct fl_stored_format secrets_format = { "flpipe-secrets", 1 };

static void forget_attempt(struct fl_secure_site *site)
{
	for (size_t step = 0; step < FL_SECURE_STEPS; step++) {
		free(site->messages[step]);
		free(site->letters[step]);
		site->messages[step] = site->letters[step] = NULL;
	}
	fl_transcript_free(&site->transcript);
	OPENSSL_cleanse(&site->secrets, sizeof(site->secrets));
}

static enum fl_code store(const struct fl_secure_site *site, struct fl_error *err)
{
	char digest[FL_DIGEST_TEXT_SIZE];
	struct fl_buffer text = { 0 };

	fl_put_format(&text, &secrets_format);
	fl_put_u64(&text, "voted", site->voted);
	if (site->messages[0]) {
		fl_put_u64(&text, "place", site->self);
		fl_put(&text, "channel_key", fl_print_digest(digest, &site->secrets.channel_key));
		fl_put(&text, "mask_key", fl_print_digest(digest, &site->secrets.mask_key));
		fl_put(&text, "seed", fl_print_digest(digest, &site->secrets.seed));
	}
	fl_put_end(&text);
	for (size_t step = 0; step < FL_SECURE_STEPS && site->messages[step]; step++) {
		fl_put(&text, "message", site->messages[step]);
		if (site->letters[step])
			fl_put(&text, "letter", site->letters[step]);
		fl_put_end(&text);
	}

	const enum fl_code code =
		fl_write_file(site->path, text.data, text.size, FL_OUTPUT_PRIVATE, err);

	fl_secret_free(&text);
	return code;
}

/* A message must end the list of the step before, and that list must hold the site. */
static enum fl_code take_message(struct fl_secure_site *site, unsigned step, const char *message,
				 bool verifies, struct fl_error *err)
{
	const struct fl_transcript *transcript = &site->transcript;

	FL_TRY(fl_transcript_read(&site->transcript, message, verifies, err));
	if (!transcript->threshold || transcript->lists != step ||
	    fl_transcript_count(transcript, step))
		return fl_fail(err, FL_EDATA, "the message is not one for step %u", step);
	if (step == FL_SECURE_KEYS && verifies &&
	    fl_mask_plan_verify(&transcript->plan, site->kit, &site->self, err) != FL_OK)
		return fl_fail_at(err, "the plan's sites");
	if (!fl_transcript_admits(transcript, step, site->self))
		return fl_fail(err, FL_EDATA, "the list lacks this site");
	site->messages[step] = fl_strdup(message);
	return FL_OK;
}

static enum fl_code parse(struct fl_secure_site *site, struct fl_buffer *text, struct fl_error *err)
{
	struct fl_site_secrets *secrets = &site->secrets;
	char *rest = strchr(fl_buffer_text(text), '\n');
	uint64_t voted = 0, place = 0;
	struct fl_record line;

	rest = rest ? rest + 1 : NULL;
	FL_TRY(fl_parse_format(&line, text, &secrets_format, err));
	FL_TRY(fl_field_count(&line, "voted", FL_REQUIRED, UINT32_MAX, &voted, err));
	FL_TRY(fl_field_count(&line, "place", FL_OPTIONAL, FL_SECURE_SITES_MAX, &place, err));
	site->voted = (uint32_t)voted;
	site->self = place;

	const bool has_secrets =
		fl_parse_digest(fl_record_get(&line, "channel_key"), &secrets->channel_key) &&
		fl_parse_digest(fl_record_get(&line, "mask_key"), &secrets->mask_key) &&
		fl_parse_digest(fl_record_get(&line, "seed"), &secrets->seed);

	for (unsigned step = 0; rest && *rest; step++) {
		FL_TRY(fl_record_parse(&line, strsep(&rest, "\n"), FL_KEYS_MAX, err));
		if (!has_secrets || step == FL_SECURE_STEPS || !fl_record_get(&line, "message"))
			return fl_fail(err, FL_EDATA, "the file is damaged");
		FL_TRY(take_message(site, step, fl_record_get(&line, "message"), false, err));
		if (fl_record_get(&line, "letter"))
			site->letters[step] = fl_strdup(fl_record_get(&line, "letter"));
	}
	return FL_OK;
}

enum fl_code fl_secure_site_open(struct fl_secure_site *site, struct fl_error *err)
{
	struct fl_buffer text = { 0 };
	enum fl_code code = fl_read_file(site->path, FILE_MAX, &text, err);

	if (code == FL_OK && parse(site, &text, err) != FL_OK)
		code = fl_fail_at(err, "%s", site->path);
	fl_secret_free(&text);
	return code == FL_ENOINPUT ? FL_OK : code;
}

void fl_secure_site_close(struct fl_secure_site *site)
{
	forget_attempt(site);
	free(site->path);
}

enum fl_code fl_secure_site_erase(struct fl_secure_site *site, struct fl_error *err)
{
	if (!site->messages[0])
		return FL_OK;
	forget_attempt(site);
	return store(site, err);
}

static enum fl_code plan_round(const struct fl_secure_site *site, uint32_t *round,
			       struct fl_error *err)
{
	uint64_t number = 0;

	FL_TRY(fl_field_count(&site->transcript.plan.head, "round", FL_REQUIRED, UINT32_MAX,
			      &number, err));
	*round = (uint32_t)number;
	return FL_OK;
}

static void add_signature(struct fl_buffer *letter, const struct fl_secure_site *site,
			  struct fl_digest digest)
{
	unsigned char signature[FL_SIGNATURE_MAX];

	fl_buffer_add(letter, signature, fl_sign_digest(signature, site->kit->key, &digest));
}

/* The threshold is checked now, since later the others could unmask without this site. */
static enum fl_code make_keys(struct fl_secure_site *site, struct fl_buffer *letter,
			      struct fl_error *err)
{
	struct fl_public_keys keys;
	uint32_t round;

	FL_TRY(plan_round(site, &round, err));
	if (round <= site->voted)
		return fl_fail(
			err, FL_EDENIED,
			"the site has voted in round %u already; redoing a secure round takes a new --run",
			site->voted);
	if (site->transcript.threshold < site->min_sites)
		return fl_fail(err, FL_EDENIED, "the threshold is %zu, and --min-sites here is %zu",
			       site->transcript.threshold, site->min_sites);
	site->secrets = (struct fl_site_secrets){ fl_scalar_random(), fl_scalar_random(),
						  fl_scalar_random() };
	fl_must(fl_point_of(&keys.channel, &site->secrets.channel_key) &&
		fl_point_of(&keys.mask, &site->secrets.mask_key));
	fl_buffer_add(letter, &keys, sizeof(keys));
	add_signature(letter, site, fl_keys_digest(&site->transcript, &keys));
	return FL_OK;
}

/* Encrypt the shares for `peer`, or decrypt those from it. Each direction has a key of its own. */
static enum fl_code convert_shares(const struct fl_secure_site *site, size_t peer, bool seals,
				   struct fl_shares *shares, struct fl_sealed_shares *sealed,
				   struct fl_error *err)
{
	char *purpose = fl_format("flpipe shares from %zu to %zu", seals ? site->self : peer,
				  seals ? peer : site->self);
	unsigned char *plain = (unsigned char *)shares;
	EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
	struct fl_digest key;
	int size;
	bool is_done = fl_point_agree(&key, &site->secrets.channel_key,
				      &fl_transcript_keys(&site->transcript, peer)->channel);

	key = fl_derive_key(&key, &site->transcript.plan.context, purpose);
	is_done = is_done && cipher &&
		  (!seals || RAND_bytes(sealed->nonce, sizeof(sealed->nonce)) == 1) &&
		  EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key.bytes, sealed->nonce,
				    seals) &&
		  EVP_CipherUpdate(cipher, seals ? sealed->text : plain, &size,
				   seals ? plain : sealed->text, sizeof(*shares)) &&
		  (seals || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, sizeof(sealed->tag),
						sealed->tag)) &&
		  EVP_CipherFinal_ex(cipher, sealed->tag, &size) &&
		  (!seals || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, sizeof(sealed->tag),
						 sealed->tag));
	OPENSSL_cleanse(&key, sizeof(key));
	EVP_CIPHER_CTX_free(cipher);
	free(purpose);
	return is_done ? FL_OK :
			 fl_fail(err, FL_EDATA, "the shares %s %s are altered or misdirected",
				 seals ? "for" : "from", site->transcript.plan.sites[peer].id);
}

static bool lists_own_keys(const struct fl_secure_site *site)
{
	struct fl_public_keys keys;

	return fl_point_of(&keys.channel, &site->secrets.channel_key) &&
	       fl_point_of(&keys.mask, &site->secrets.mask_key) &&
	       memcmp(&keys, fl_transcript_keys(&site->transcript, site->self), sizeof(keys)) == 0;
}

/* The site seals its own shares to itself too, and so finds them in the next message. */
static enum fl_code make_shares(struct fl_secure_site *site, struct fl_buffer *letter,
				struct fl_error *err)
{
	const struct fl_transcript *transcript = &site->transcript;
	struct fl_digest of_key[FL_SECURE_SITES_MAX], of_seed[FL_SECURE_SITES_MAX];
	const size_t count = transcript->plan.count;
	enum fl_code code = FL_OK;

	if (!lists_own_keys(site))
		return fl_fail(err, FL_EDATA, "the list has other keys for this site than its own");
	fl_shamir_split(&site->secrets.mask_key, transcript->threshold, of_key, count);
	fl_shamir_split(&site->secrets.seed, transcript->threshold, of_seed, count);
	for (size_t peer = 0; peer < count && code == FL_OK; peer++) {
		struct fl_sealed_shares sealed = { 0 };

		if (fl_transcript_has(transcript, FL_SECURE_KEYS, peer))
			code = convert_shares(site, peer, true,
					      &(struct fl_shares){ of_key[peer], of_seed[peer] },
					      &sealed, err);
		fl_buffer_add(letter, &sealed, sizeof(sealed));
	}
	OPENSSL_cleanse(of_key, sizeof(of_key));
	OPENSSL_cleanse(of_seed, sizeof(of_seed));
	return code;
}

/* Open all shares that the site holds. With a `letter`, append one of each peer's two to it: that
 * of the seed if the peer's box is in the sum, and otherwise that of the mask key. */
static enum fl_code open_shares(struct fl_secure_site *site, struct fl_buffer *letter,
				struct fl_error *err)
{
	const struct fl_transcript *transcript = &site->transcript;

	for (size_t peer = 0; peer < transcript->plan.count; peer++) {
		void *sealed = transcript->letters[FL_SECURE_SHARES][peer].data;
		struct fl_shares shares = { 0 };

		if (sealed)
			FL_TRY(convert_shares(site, peer, false, &shares, sealed, err));
		if (letter)
			fl_buffer_add(letter,
				      fl_transcript_has(transcript, FL_SECURE_BOX, peer) ?
					      &shares.seed :
					      &shares.mask_key,
				      FL_DIGEST_SIZE);
		OPENSSL_cleanse(&shares, sizeof(shares));
	}
	return FL_OK;
}

static enum fl_code make_letter(struct fl_secure_site *site, unsigned step,
				struct fl_buffer *letter, struct fl_error *err)
{
	switch (step) {
	case FL_SECURE_KEYS:
		return make_keys(site, letter, err);
	case FL_SECURE_SHARES:
		return make_shares(site, letter, err);
	case FL_SECURE_VOTE:
		add_signature(letter, site, fl_vote_digest(&site->transcript));
		return plan_round(site, &site->voted, err);
	default:
		return open_shares(site, step == FL_SECURE_REVEAL ? letter : NULL, err);
	}
}

/* A new plan replaces the attempt in the file only if it is accepted. */
enum fl_code fl_secure_site_answer(struct fl_secure_site *site, unsigned step, const char *message,
				   struct fl_error *err)
{
	struct fl_buffer letter = { 0 };

	if (fl_text_is(site->messages[step], message))
		return FL_OK;
	if (step == FL_SECURE_KEYS)
		forget_attempt(site);
	else if (site->messages[step])
		return fl_fail(err, FL_EDENIED, "the site has had another list for the %s",
			       fl_secure_letter_names[step - 1]);
	else if (!site->letters[step - 1])
		return fl_fail(err, FL_EDENIED, "the site has no record of sending its %s",
			       fl_secure_letter_names[step - 1]);
	FL_TRY(take_message(site, step, message, true, err));

	const enum fl_code code = make_letter(site, step, &letter, err);

	if (code == FL_OK && letter.size)
		site->letters[step] = fl_to_base64((unsigned char *)letter.data, (int)letter.size);
	fl_secret_free(&letter);
	return code == FL_OK ? store(site, err) : code;
}

enum fl_code fl_secure_site_add_masks(const struct fl_secure_site *site, struct fl_masks *masks,
				      struct fl_error *err)
{
	const struct fl_transcript *transcript = &site->transcript;
	struct fl_digest secret;

	fl_masks_add_own(masks, &site->secrets.seed, &transcript->plan.context, site->self, false);
	for (size_t peer = 0; peer < transcript->plan.count; peer++) {
		if (peer == site->self || !fl_transcript_has(transcript, FL_SECURE_SHARES, peer))
			continue;
		if (!fl_point_agree(&secret, &site->secrets.mask_key,
				    &fl_transcript_keys(transcript, peer)->mask))
			return fl_fail(err, FL_EDATA, "%s: the file is damaged", site->path);
		fl_masks_add_pair(masks, &secret, &transcript->plan.context, site->self, peer);
		OPENSSL_cleanse(&secret, sizeof(secret));
	}
	return FL_OK;
}

enum fl_code fl_secure_site_note_box(struct fl_secure_site *site, const char *note,
				     struct fl_error *err)
{
	site->letters[FL_SECURE_BOX] = fl_strdup(note);
	return store(site, err);
}
