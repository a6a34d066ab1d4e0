/* A sealed file is a line, padded with spaces to HEADER_SIZE:
 *
 *     format=flpipe-sealed version=1 sender=CARD key=BASE64 signature=BASE64
 *
 * and then chunks, each with its tag. All but the last hold CHUNK_SIZE bytes; it holds fewer. */
#include "keys/seal.h"

#include <endian.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/memory.h"
#include "keys/certificate.h"
#include "keys/pem.h"
#include "keys/primitives.h"
#include "keys/signing.h"
#include "record/stored_format.h"

#define HEADER_SIZE 2048
#define CHUNK_SIZE ((size_t)256 << 10)
#define TAG_SIZE 16

static const struct fl_stored_format sealed_format = { "flpipe-sealed", 1 };

/* The state of sealing or unsealing one file. */
struct session {
	const struct fl_seal *seal;
	X509 *peer;
	EVP_PKEY *ephemeral;
	struct fl_digest binding; /* The digest that is signed, and salts the key. */
	EVP_CIPHER_CTX *cipher;
	struct fl_buffer header;
	unsigned char *chunk;
};

/* Returns `code`. */
static enum fl_code finish(struct session *session, enum fl_code code)
{
	X509_free(session->peer);
	EVP_PKEY_free(session->ephemeral);
	EVP_CIPHER_CTX_free(session->cipher);
	fl_buffer_free(&session->header);
	free(session->chunk);
	return code;
}

char *fl_card_of(const X509 *certificate)
{
	unsigned char *der = NULL;
	const int size = i2d_X509(certificate, &der);
	char *card = fl_to_base64(der, size);

	OPENSSL_free(der);
	return card;
}

X509 *fl_card_parse(const char *card)
{
	unsigned char der[HEADER_SIZE];
	const unsigned char *next = der;
	const size_t size = fl_from_base64(card, der, sizeof(der));

	return d2i_X509(NULL, &next, (long)size);
}

enum fl_code fl_card_holder(const struct fl_kit *kit, const char *card, struct fl_identity *holder,
			    struct fl_error *err)
{
	X509 *certificate = fl_card_parse(card);
	const enum fl_code code = certificate ?
					  fl_kit_verify(kit, certificate, err) :
					  fl_fail(err, FL_EDATA, "the certificate is damaged");

	if (code == FL_OK)
		fl_certificate_identity(certificate, holder);
	X509_free(certificate);
	return code;
}

static enum fl_code verify_peer(struct session *session, const char *card, struct fl_error *err)
{
	struct fl_identity holder;

	if (!(session->peer = fl_card_parse(card)))
		return fl_fail(err, FL_EDATA, "the certificate of %s is damaged",
			       session->seal->peer);
	FL_TRY(fl_kit_verify(session->seal->kit, session->peer, err));
	fl_certificate_identity(session->peer, &holder);
	if (!fl_text_is(holder.name, session->seal->peer))
		return fl_fail(err, FL_EDENIED, "the certificate is that of %s, not of %s",
			       holder.name, session->seal->peer);
	return FL_OK;
}

/* Hash the sender, the recipient, the ephemeral key and the context into session->binding. DER
 * items state their own lengths and the context comes last, so no bytes can shift between parts. */
static bool bind_parts(struct session *session, const X509 *sender, const EVP_PKEY *recipient)
{
	unsigned char *der[3] = { 0 };
	const int sizes[] = { i2d_X509(sender, &der[0]), i2d_PUBKEY(recipient, &der[1]),
			      i2d_PUBKEY(session->ephemeral, &der[2]) };
	struct fl_buffer parts = { 0 };
	bool bound = true;

	fl_put_format(&parts, &sealed_format);
	for (size_t i = 0; i < FL_COUNT(der); i++) {
		bound = bound && sizes[i] > 0;
		fl_buffer_add(&parts, der[i], bound ? (size_t)sizes[i] : 0);
		OPENSSL_free(der[i]);
	}
	fl_buffer_add_text(&parts, session->seal->context);
	session->binding = fl_sha256(parts.data, parts.size);
	fl_buffer_free(&parts);
	return bound;
}

static bool use_key(struct session *session, const unsigned char *key, bool sealing)
{
	session->chunk = fl_alloc_pages(CHUNK_SIZE + TAG_SIZE);
	return (session->cipher = EVP_CIPHER_CTX_new()) &&
	       EVP_CipherInit_ex(session->cipher, EVP_aes_256_gcm(), NULL, key, NULL, sealing);
}

static bool start_cipher(struct session *session, EVP_PKEY *own, EVP_PKEY *other, bool sealing)
{
	struct fl_digest secret, key;

	if (!fl_agree(&secret, own, other))
		return false;
	key = fl_derive_key(&secret, &session->binding, "");

	const bool started = use_key(session, key.bytes, sealing);

	OPENSSL_cleanse(&secret, sizeof(secret));
	OPENSSL_cleanse(&key, sizeof(key));
	return started;
}

/* Encrypt or decrypt a chunk in place. The tag follows its `size` bytes. */
static bool convert_chunk(struct session *session, uint64_t number, size_t size, bool sealing)
{
	unsigned char nonce[12] = { size < CHUNK_SIZE }, *tag = session->chunk + size;
	const uint64_t counter = htobe64(number);
	EVP_CIPHER_CTX *cipher = session->cipher;
	int done;

	memcpy(nonce + sizeof(nonce) - sizeof(counter), &counter, sizeof(counter));
	return EVP_CipherInit_ex(cipher, NULL, NULL, NULL, nonce, sealing) &&
	       EVP_CipherUpdate(cipher, session->chunk, &done, session->chunk, (int)size) &&
	       (sealing || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, TAG_SIZE, tag)) &&
	       EVP_CipherFinal_ex(cipher, tag, &done) &&
	       (!sealing || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, tag));
}

/* *got is short of `size` only at the end. */
static enum fl_code read_up_to(const struct fl_seal *seal, void *bytes, size_t size, size_t *got,
			       struct fl_error *err)
{
	size_t part = 1;

	for (*got = 0; *got < size && part; *got += part)
		FL_TRY(fl_read_some(seal->from, seal->from_name, (char *)bytes + *got, size - *got,
				    &part, err));
	return FL_OK;
}

static enum fl_code convert_chunks(struct session *session, bool sealing, struct fl_error *err)
{
	const struct fl_seal *seal = session->seal;
	const size_t tag_in = sealing ? 0 : TAG_SIZE, tag_out = TAG_SIZE - tag_in;
	size_t got = CHUNK_SIZE + tag_in;

	for (uint64_t number = 0; got == CHUNK_SIZE + tag_in; number++) {
		FL_TRY(read_up_to(seal, session->chunk, CHUNK_SIZE + tag_in, &got, err));
		if (got < tag_in || !convert_chunk(session, number, got - tag_in, sealing))
			return sealing ? fl_fail_crypto(err, seal->from_name) :
					 fl_fail(err, FL_EDATA, "%s: altered or cut short",
						 seal->from_name);
		FL_TRY(fl_write_all(seal->to, seal->to_name, session->chunk, got - tag_in + tag_out,
				    err));
	}
	return FL_OK;
}

enum fl_code fl_seal_chunks(const struct fl_seal *seal, const unsigned char key[FL_SEAL_KEY_SIZE],
			    bool sealing, struct fl_error *err)
{
	struct session session = { .seal = seal };

	return finish(&session, use_key(&session, key, sealing) ?
					convert_chunks(&session, sealing, err) :
					fl_fail_crypto(err, seal->from_name));
}

static void put_taken(struct fl_buffer *line, const char *key, char *value)
{
	fl_put(line, key, value);
	free(value);
}

static bool make_header(struct session *session)
{
	unsigned char signature[FL_SIGNATURE_MAX];
	const size_t size = fl_sign_digest(signature, session->seal->kit->key, &session->binding);

	fl_put_format(&session->header, &sealed_format);
	put_taken(&session->header, "sender", fl_card_of(session->seal->kit->certificate));
	put_taken(&session->header, "key", fl_public_key_text(session->ephemeral));
	put_taken(&session->header, "signature", fl_to_base64(signature, (int)size));
	while (session->header.size < HEADER_SIZE - 1)
		fl_buffer_add_byte(&session->header, ' ');
	fl_buffer_add_byte(&session->header, '\n');
	return size > 0;
}

static enum fl_code seal_file(struct session *session, const char *card, struct fl_error *err)
{
	const struct fl_seal *seal = session->seal;

	if (!seal->group_key && verify_peer(session, card, err) != FL_OK)
		return fl_fail_at(err, "cannot seal %s", seal->from_name);

	EVP_PKEY *recipient = seal->group_key ? seal->group_key : X509_get0_pubkey(session->peer);

	if (!(session->ephemeral = fl_key_new()) ||
	    !bind_parts(session, seal->kit->certificate, recipient) || !make_header(session) ||
	    !start_cipher(session, session->ephemeral, recipient, true))
		return fl_fail_crypto(err, seal->from_name);
	if (session->header.size > HEADER_SIZE)
		return fl_fail(err, FL_EDATA, "cannot seal %s: the kit names too many hosts",
			       seal->from_name);
	FL_TRY(fl_write_all(seal->to, seal->to_name, session->header.data, HEADER_SIZE, err));
	return convert_chunks(session, true, err);
}

enum fl_code fl_seal(const struct fl_seal *seal, const char *recipient_card, struct fl_error *err)
{
	struct session session = { .seal = seal };

	return finish(&session, seal_file(&session, recipient_card, err));
}

static bool is_signed(const struct session *session, const char *text)
{
	unsigned char signature[HEADER_SIZE];
	const size_t size = fl_from_base64(text, signature, sizeof(signature));

	return fl_is_signature(signature, size, X509_get0_pubkey(session->peer), &session->binding);
}

static enum fl_code open_header(struct session *session, struct fl_error *err)
{
	EVP_PKEY *own =
		session->seal->group_key ? session->seal->group_key : session->seal->kit->key;
	struct fl_record header;

	FL_TRY(fl_parse_format(&header, &session->header, &sealed_format, err));
	FL_TRY(verify_peer(session, fl_record_get(&header, "sender"), err));
	if (!(session->ephemeral = fl_public_key_parse(fl_record_get(&header, "key"))) ||
	    !bind_parts(session, session->peer, own) ||
	    !is_signed(session, fl_record_get(&header, "signature")) ||
	    !start_cipher(session, own, session->ephemeral, false))
		return fl_fail(err, FL_EDATA,
			       "altered, replayed or misdirected: %s did not seal it "
			       "to this kit for %s",
			       session->seal->peer, session->seal->context);
	return FL_OK;
}

static enum fl_code unseal_file(struct session *session, struct fl_error *err)
{
	size_t got;

	FL_TRY(read_up_to(session->seal, fl_buffer_reserve(&session->header, HEADER_SIZE),
			  HEADER_SIZE, &got, err));
	fl_buffer_resize(&session->header, got);
	if (open_header(session, err) != FL_OK)
		return fl_fail_at(err, "%s", session->seal->from_name);
	return convert_chunks(session, false, err);
}

enum fl_code fl_unseal(const struct fl_seal *seal, struct fl_error *err)
{
	struct session session = { .seal = seal };

	return finish(&session, unseal_file(&session, err));
}

enum fl_code fl_seal_key(struct fl_seal seal, const char *card, char bytes[FL_SEALED_KEY_MAX],
			 size_t *size, struct fl_error *err)
{
	seal.from = memfd_create("key", MFD_CLOEXEC);
	seal.to = memfd_create("key", MFD_CLOEXEC);

	enum fl_code code = seal.from < 0 || seal.to < 0 ?
				    fl_fail_errno(err, "%s", seal.from_name) :
				    fl_pwrite_all(seal.from, seal.from_name, bytes, *size, 0, err);

	if (code == FL_OK)
		code = card ? fl_seal(&seal, card, err) : fl_unseal(&seal, err);
	if (code == FL_OK)
		code = fl_pread_some(seal.to, seal.to_name, bytes, FL_SEALED_KEY_MAX, 0, size, err);
	fl_close(&seal.from);
	fl_close(&seal.to);
	return code;
}
