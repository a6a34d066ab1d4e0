#include "keys/pem.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/memory.h"

#define PUBLIC_KEY_TEXT_MAX 2048

const char *fl_crypto_reason(void)
{
	const char *reason = ERR_reason_error_string(ERR_peek_error());

	ERR_clear_error();
	return reason ? reason : "OpenSSL failed";
}

static BIO *must_allocate(BIO *bio)
{
	if (!bio)
		fl_out_of_memory();
	return bio;
}

static BIO *start_reading(const struct fl_buffer *text)
{
	ERR_clear_error();
	return must_allocate(BIO_new_mem_buf(fl_buffer_text(text), (int)text->size));
}

static void *finish_reading(BIO *bio, void *item)
{
	BIO_free(bio);
	ERR_clear_error();
	return item;
}

static int no_password(char *password, int size, int writing, void *context)
{
	return -1;
}

EVP_PKEY *fl_pem_key(const struct fl_buffer *text)
{
	BIO *bio = start_reading(text);

	return finish_reading(bio, PEM_read_bio_PrivateKey(bio, NULL, no_password, NULL));
}

X509_REQ *fl_pem_request(const struct fl_buffer *text)
{
	BIO *bio = start_reading(text);

	return finish_reading(bio, PEM_read_bio_X509_REQ(bio, NULL, no_password, NULL));
}

X509_CRL *fl_pem_revocations(const struct fl_buffer *text)
{
	BIO *bio = start_reading(text);

	return finish_reading(bio, PEM_read_bio_X509_CRL(bio, NULL, no_password, NULL));
}

X509 *fl_pem_certificate(const struct fl_buffer *text)
{
	BIO *bio = start_reading(text);

	return finish_reading(bio, PEM_read_bio_X509(bio, NULL, no_password, NULL));
}

/* Returns `all`, or NULL if reading stopped at a damaged item and not at the end of the text. */
static STACK_OF(X509) *finish_certificates(BIO *bio, STACK_OF(X509) *all)
{
	if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
		fl_certificates_free(all);
		all = NULL;
	}
	return finish_reading(bio, all);
}

STACK_OF(X509) *fl_pem_certificates(const struct fl_buffer *text)
{
	STACK_OF(X509) *all = sk_X509_new_null();
	BIO *bio = start_reading(text);
	X509 *next;

	while ((next = PEM_read_bio_X509(bio, NULL, no_password, NULL)))
		if (sk_X509_push(all, next) <= 0)
			fl_out_of_memory();
	return finish_certificates(bio, all);
}

STACK_OF(X509) *fl_pem_certificates_with(const struct fl_buffer *text, const char *string)
{
	STACK_OF(X509) *all = sk_X509_new_null();
	BIO *bio = start_reading(text);
	/* DER puts a value's length just before it. */
	char *value = fl_format("%c%s", (int)strlen(string), string);
	bool is_sound = true;
	unsigned char *der;
	long size;

	while (is_sound &&
	       PEM_bytes_read_bio(&der, &size, NULL, PEM_STRING_X509, bio, no_password, NULL)) {
		if (memmem(der, (size_t)size, value, strlen(value))) {
			X509 *next = d2i_X509(NULL, &(const unsigned char *){ der }, size);

			if ((is_sound = next != NULL) && sk_X509_push(all, next) <= 0)
				fl_out_of_memory();
		}
		OPENSSL_free(der);
	}
	free(value);
	return finish_certificates(bio, all);
}

void fl_certificates_free(STACK_OF(X509) *certificates)
{
	sk_X509_pop_free(certificates, X509_free);
}

/* Writing a valid item can fail only for lack of memory. */
static void finish_writing(BIO *bio, struct fl_buffer *text, bool written)
{
	char *bytes;
	const long size = BIO_get_mem_data(bio, &bytes);

	if (!written)
		fl_out_of_memory();
	fl_buffer_add(text, bytes, (size_t)size);
	BIO_free(bio);
}

void fl_pem_add_key(struct fl_buffer *text, const EVP_PKEY *key)
{
	BIO *bio = must_allocate(BIO_new(BIO_s_secmem()));

	finish_writing(bio, text,
		       !key || PEM_write_bio_PrivateKey(bio, key, NULL, NULL, 0, NULL, NULL));
}

void fl_pem_add_request(struct fl_buffer *text, const X509_REQ *request)
{
	BIO *bio = must_allocate(BIO_new(BIO_s_secmem()));

	finish_writing(bio, text, !request || PEM_write_bio_X509_REQ(bio, request));
}

void fl_pem_add_revocations(struct fl_buffer *text, const X509_CRL *list)
{
	BIO *bio = must_allocate(BIO_new(BIO_s_secmem()));

	finish_writing(bio, text, !list || PEM_write_bio_X509_CRL(bio, list));
}

void fl_pem_add_certificate(struct fl_buffer *text, const X509 *certificate)
{
	BIO *bio = must_allocate(BIO_new(BIO_s_secmem()));

	finish_writing(bio, text, !certificate || PEM_write_bio_X509(bio, certificate));
}

void fl_secret_free(struct fl_buffer *text)
{
	if (text->data)
		OPENSSL_cleanse(text->data, text->capacity);
	fl_buffer_free(text);
}

char *fl_to_base64(const unsigned char *bytes, int size)
{
	char *text = fl_alloc((size_t)FL_MAX(size, 0) / 3 + 2, 4);

	EVP_EncodeBlock((unsigned char *)text, bytes, FL_MAX(size, 0));
	return text;
}

size_t fl_from_base64(const char *text, unsigned char *bytes, size_t room)
{
	const size_t length = text ? strlen(text) : 0;
	int size;

	if (length < 4 || length > room)
		return 0;
	size = EVP_DecodeBlock(bytes, (const unsigned char *)text, (int)length);
	return size < 3 ? 0 : (size_t)size - (text[length - 1] == '=') - (text[length - 2] == '=');
}

char *fl_public_key_text(const EVP_PKEY *key)
{
	unsigned char *der = NULL;
	const int size = i2d_PUBKEY(key, &der);
	char *text = fl_to_base64(der, size);

	OPENSSL_free(der);
	return text;
}

EVP_PKEY *fl_public_key_parse(const char *text)
{
	unsigned char der[PUBLIC_KEY_TEXT_MAX];
	const unsigned char *next = der;
	const size_t size = fl_from_base64(text, der, sizeof(der));

	return d2i_PUBKEY(NULL, &next, (long)size);
}
