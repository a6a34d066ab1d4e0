/* Keys, certificates, requests and revocation lists as PEM text. */
#pragma once
#include <openssl/x509.h>

#include "base/buffer.h"

#define FL_PEM_MAX ((size_t)64 << 20)

/* Why OpenSSL last failed, in its words. This empties its queue of errors. */
const char *fl_crypto_reason(void);
#define fl_fail_crypto(err, what) fl_fail(err, FL_EIO, "%s: %s", what, fl_crypto_reason())

/* Each parser takes the first item of its kind, or gives NULL. None asks for a password. */
EVP_PKEY *fl_pem_key(const struct fl_buffer *text);
X509_REQ *fl_pem_request(const struct fl_buffer *text);
X509_CRL *fl_pem_revocations(const struct fl_buffer *text);
X509 *fl_pem_certificate(const struct fl_buffer *text);
/* All certificates, perhaps none, or NULL if one is damaged. Free with fl_certificates_free. */
STACK_OF(X509) *fl_pem_certificates(const struct fl_buffer *text);
/* The same, but it parses only those whose DER holds `string`, of up to 255 bytes, as a whole
 * value. Parsing is what takes the time in a long file. A few others may be among them. */
STACK_OF(X509) *fl_pem_certificates_with(const struct fl_buffer *text, const char *string);
void fl_certificates_free(STACK_OF(X509) *certificates);

/* Each appends the item to `text`, or nothing if the item is NULL. */
void fl_pem_add_key(struct fl_buffer *text, const EVP_PKEY *key);
void fl_pem_add_request(struct fl_buffer *text, const X509_REQ *request);
void fl_pem_add_revocations(struct fl_buffer *text, const X509_CRL *list);
void fl_pem_add_certificate(struct fl_buffer *text, const X509 *certificate);

/* Bytes as one word of base64, which the caller frees. The word is empty if `size` is negative. */
char *fl_to_base64(const unsigned char *bytes, int size);
/* Returns how many bytes were decoded: 0 if `text` is NULL, not base64 or longer than `room`. */
size_t fl_from_base64(const char *text, unsigned char *bytes, size_t room);
/* A key's public half as such a word, and back. NULL if the text is no such key. */
char *fl_public_key_text(const EVP_PKEY *key);
EVP_PKEY *fl_public_key_parse(const char *text);

/* Wipe and free a buffer that held a key. */
void fl_secret_free(struct fl_buffer *text);
