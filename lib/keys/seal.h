/* Files that only one kit can open, and that prove which kit sealed them.
 *
 * The sender makes a throw-away P-256 key and signs it together with its own certificate, the
 * recipient's key and the context. ECDH with the recipient's key and HKDF over those same bytes
 * give an AES-256-GCM key. The contents follow in numbered chunks with the last one marked, so
 * memory is bounded and no chunk can be changed, moved or dropped.
 *
 * A relay learns the sender's name and the length. Whoever holds the CA can issue itself a kit in
 * any name, and whoever steals the recipient's kit can open what was sealed to it. */
#pragma once
#include "keys/identity.h"
#include "keys/kit.h"

#define FL_SEAL_KEY_SIZE 32
#define FL_SEALED_KEY_MAX 4096

/* A card is a certificate as one word of base64, for others to seal to. The caller frees both
 * results. The second is NULL if the text is no certificate, and is not verified. */
char *fl_card_of(const X509 *certificate);
X509 *fl_card_parse(const char *card);
/* Who holds `card`. FL_EDENIED unless fl_kit_verify accepts it. The message has no "where: ". */
enum fl_code fl_card_holder(const struct fl_kit *kit, const char *card, struct fl_identity *holder,
			    struct fl_error *err) FL_MUST_USE;

struct fl_seal {
	const struct fl_kit *kit; /* This end's kit. */
	const char *peer; /* The name that the other end's certificate must hold. */
	/* Names this one message, as in "run=a round=3 term=1". It is not stored: both ends give
	 * it, so a message that is replayed in another context does not open. */
	const char *context;
	int from, to; /* Descriptors, used from their present offsets. Pipes will do. */
	const char *from_name, *to_name;
	/* If set, the recipient is this key, not a kit: its public half to seal, both to unseal. */
	EVP_PKEY *group_key;
};

/* Both return FL_EDENIED if the peer has another name or CA, or is revoked or expired. */
enum fl_code fl_seal(const struct fl_seal *seal, const char *recipient_card,
		     struct fl_error *err) FL_MUST_USE;
/* An altered, cut, misdirected or replayed file is FL_EDATA. Only genuine bytes are written, but
 * on failure they may be the first part alone, so discard them. */
enum fl_code fl_unseal(const struct fl_seal *seal, struct fl_error *err) FL_MUST_USE;

/* Seal a key's `bytes` in place to `card`, or unseal them if that is NULL. They touch no disk. */
enum fl_code fl_seal_key(struct fl_seal seal, const char *card, char bytes[FL_SEALED_KEY_MAX],
			 size_t *size, struct fl_error *err) FL_MUST_USE;

/* Encrypt or decrypt seal->from into seal->to as chunks, with no header. `key` must be used for
 * nothing else, since the nonces start from 0. */
enum fl_code fl_seal_chunks(const struct fl_seal *seal, const unsigned char key[FL_SEAL_KEY_SIZE],
			    bool sealing, struct fl_error *err) FL_MUST_USE;
