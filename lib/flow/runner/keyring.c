#include "flow/runner/keyring.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "keys/pem.h"
#include "keys/signing.h"

#define NAMED_MAX 8 /* The most sites that are named one by one. */
#define KEYS_KEPT 4 /* Models under an older key must be sealed again by their makers. */

static char *path_of(const struct fl_keyring *keyring)
{
	return fl_format("%s/keys", keyring->run->store->folder);
}

enum fl_code fl_keyring_load(struct fl_keyring *keyring, struct fl_error *err)
{
	char *path = path_of(keyring);
	struct fl_buffer text = { 0 };
	enum fl_code code = fl_read_file(path, SIZE_MAX / 2, &text, err);

	if (code == FL_OK && fl_orders_parse(&keyring->issued, text.data, err) != FL_OK)
		code = fl_fail_at(err, "%s", path);
	if (keyring->issued.token != keyring->run->token)
		fl_orders_free(&keyring->issued);
	fl_buffer_free(&text);
	free(path);
	return code == FL_ENOINPUT ? FL_OK : code;
}

static enum fl_code save(const struct fl_keyring *keyring, struct fl_error *err)
{
	char *path = path_of(keyring);
	struct fl_buffer text = { 0 };

	fl_orders_put(&text, &keyring->issued);

	const enum fl_code code =
		fl_write_file(path, text.data, text.size, keyring->run->store->flags, err);

	fl_buffer_free(&text);
	free(path);
	return code;
}

static unsigned audiences_of(const struct fl_keyring *keyring, const struct fl_contact *site)
{
	return site->card ? fl_contact_audiences(site, keyring->run->plan) : 0;
}

/* The checksum covers the issuer, since sites take keys only from the one who gives the orders. */
static uint64_t checksum_members(const struct fl_keyring *keyring, enum fl_audience audience)
{
	char *issuer = fl_card_of(keyring->kit->certificate);
	uint64_t checksum = fl_hash_text(issuer);
	const struct fl_contact *site;
	size_t count = 0;

	free(issuer);
	STAILQ_FOREACH(site, keyring->roster, all) {
		if (!(audiences_of(keyring, site) & 1U << audience))
			continue;
		if (site->orders_version < 2)
			return 0;
		checksum += fl_hash_text(site->card);
		count++;
	}
	return count > NAMED_MAX ? checksum : 0;
}

/* Keep only the latest keys. Without --out, the best model may lie at the server under any. */
static void drop_old_keys(struct fl_keyring *keyring)
{
	const struct fl_run_context *run = keyring->run;
	const size_t most = run->plan->best && !run->plan->out ? SIZE_MAX : KEYS_KEPT - 1;
	struct fl_orders old = keyring->issued;

	keyring->issued = (struct fl_orders){ fl_strdup(run->plan->name), run->token };
	for (size_t i = old.party_count - FL_MIN(old.party_count, most); i < old.party_count; i++) {
		fl_orders_add_party(
			&keyring->issued,
			(struct fl_addressee){ old.parties[i].name, old.parties[i].card, true }, 0);
		for (size_t k = 0; k < old.key_count; k++)
			if (fl_text_is(old.keys[k].name, old.parties[i].name))
				fl_orders_add_key(&keyring->issued, &old.keys[k]);
	}
	fl_orders_free(&old);
}

/* A site whose card is refused gets no copy, as it would be left out of an envelope. */
static enum fl_code seal_to_members(struct fl_keyring *keyring, enum fl_audience audience,
				    char *name, const EVP_PKEY *key, struct fl_error *err)
{
	const struct fl_contact *site;

	STAILQ_FOREACH(site, keyring->roster, all) {
		struct fl_group_key copy = { name, site->id };

		if (!(audiences_of(keyring, site) & 1U << audience))
			continue;
		if (fl_group_key_seal(&copy, key, keyring->kit, site->card, err) == FL_EIO)
			return FL_EIO;
		if (copy.sealed)
			fl_orders_add_key(&keyring->issued, &copy);
		free(copy.sealed);
	}
	return FL_OK;
}

/* A key's name is the checksum of its members, and then its own. */
static enum fl_code issue(struct fl_keyring *keyring, enum fl_audience audience,
			  struct fl_error *err)
{
	EVP_PKEY *key = fl_key_new();

	if (!key)
		return fl_fail_crypto(err, "a group's key");

	char *card = fl_public_key_text(key);
	char *name = fl_format("%016" PRIx64 "-%016" PRIx64, keyring->members[audience],
			       fl_hash_text(card));

	drop_old_keys(keyring);
	fl_orders_add_party(&keyring->issued, (struct fl_addressee){ name, card, true }, 0);

	const enum fl_code code = seal_to_members(keyring, audience, name, key, err);

	EVP_PKEY_free(key);
	free(card);
	free(name);
	return code == FL_OK ? save(keyring, err) : code;
}

static enum fl_code add_group(struct fl_keyring *keyring, struct fl_orders *orders,
			      enum fl_audience audience, struct fl_error *err)
{
	const struct fl_orders *issued = &keyring->issued;
	size_t i = 0;

	while (i < issued->party_count &&
	       strtoull(issued->parties[i].name, NULL, 16) != keyring->members[audience])
		i++;
	if (i == issued->party_count) {
		FL_TRY(issue(keyring, audience, err));
		i = issued->party_count - 1;
	}
	fl_orders_add_party(
		orders,
		(struct fl_addressee){ issued->parties[i].name, issued->parties[i].card, true },
		1U << audience);
	return FL_OK;
}

enum fl_code fl_keyring_add_readers(struct fl_keyring *keyring, struct fl_orders *orders,
				    unsigned audiences, struct fl_error *err)
{
	const struct fl_contact *site;
	unsigned named = 0;

	for (enum fl_audience audience = FL_FOR_AGGREGATORS; audience <= FL_FOR_ALL; audience++) {
		if (!keyring->knows_members)
			keyring->members[audience] = checksum_members(keyring, audience);
		if (!keyring->members[audience])
			named |= 1U << audience;
		else if (audiences & 1U << audience)
			FL_TRY(add_group(keyring, orders, audience, err));
	}
	keyring->knows_members = true;
	STAILQ_FOREACH(site, keyring->roster, all)
		if (named & audiences && named & audiences_of(keyring, site))
			fl_orders_add_party(orders, (struct fl_addressee){ site->id, site->card },
					    named & audiences_of(keyring, site));
	return FL_OK;
}

void fl_keyring_add_keys(const struct fl_keyring *keyring, struct fl_orders *orders,
			 const char *site)
{
	for (size_t i = 0; i < keyring->issued.key_count; i++)
		if (fl_text_is(keyring->issued.keys[i].member, site))
			fl_orders_add_key(orders, &keyring->issued.keys[i]);
}
