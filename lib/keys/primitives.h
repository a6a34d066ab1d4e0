/* OpenSSL's hashes, key derivation, key agreement and signatures, in the forms that flpipe uses. */
#pragma once
#include <openssl/evp.h>
#include <stdbool.h>

#include "base/error.h"

#define FL_DIGEST_SIZE 32
#define FL_DIGEST_TEXT_SIZE (2 * FL_DIGEST_SIZE + 1)
#define FL_SIGNATURE_MAX 72

/* A SHA-256, or a key of that size. */
struct fl_digest {
	unsigned char bytes[FL_DIGEST_SIZE];
};

struct fl_digest fl_sha256(const void *bytes, size_t size);
/* A SHA-256 of bytes that arrive in parts. The last call frees the hash. */
EVP_MD_CTX *fl_sha256_begin(void);
void fl_sha256_add(void *hash, const void *bytes, size_t size);
struct fl_digest fl_sha256_end(EVP_MD_CTX *hash);
/* The SHA-256 of a file. That of a folder covers the names and SHA-256 of its files, leaving out
 * hidden ones. Anything else is FL_EUSAGE, since it could not be read a second time. */
enum fl_code fl_sha256_path(const char *path, struct fl_digest *digest,
			    struct fl_error *err) FL_MUST_USE;

/* In hexadecimal, and back. The first returns `text`. The second is false for NULL too. */
char *fl_print_digest(char text[FL_DIGEST_TEXT_SIZE], const struct fl_digest *digest);
bool fl_parse_digest(const char *text, struct fl_digest *digest);
/* fl_sha256 and fl_sha256_path in hexadecimal. The first returns `text`. */
char *fl_print_sha256(char text[FL_DIGEST_TEXT_SIZE], const void *bytes, size_t size);
enum fl_code fl_print_sha256_path(char text[FL_DIGEST_TEXT_SIZE], const char *path,
				  struct fl_error *err) FL_MUST_USE;

/* HKDF-SHA256. `purpose` is its info, and may be empty. */
struct fl_digest fl_derive_key(const struct fl_digest *secret, const struct fl_digest *salt,
			       const char *purpose);
/* ECDH. False if `other` is no key on the curve of `own`. */
bool fl_agree(struct fl_digest *secret, EVP_PKEY *own, EVP_PKEY *other);
/* Sign a digest with ECDSA, and return the signature's size, or 0 if the key cannot sign. */
size_t fl_sign_digest(unsigned char signature[FL_SIGNATURE_MAX], EVP_PKEY *key,
		      const struct fl_digest *digest);
bool fl_is_signature(const unsigned char *signature, size_t size, EVP_PKEY *key,
		     const struct fl_digest *digest);

/* For the calls of OpenSSL that fail only when memory runs out. */
void fl_must(bool has_succeeded);
