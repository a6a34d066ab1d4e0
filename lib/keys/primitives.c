#include "keys/primitives.h"

#include <openssl/kdf.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/memory.h"
#include "base/text.h"

void fl_must(bool has_succeeded)
{
	if (!has_succeeded)
		fl_out_of_memory();
}

struct fl_digest fl_sha256(const void *bytes, size_t size)
{
	struct fl_digest digest;

	fl_must(EVP_Digest(bytes, size, digest.bytes, NULL, EVP_sha256(), NULL));
	return digest;
}

EVP_MD_CTX *fl_sha256_begin(void)
{
	EVP_MD_CTX *hash = EVP_MD_CTX_new();

	fl_must(hash && EVP_DigestInit_ex(hash, EVP_sha256(), NULL));
	return hash;
}

void fl_sha256_add(void *hash, const void *bytes, size_t size)
{
	fl_must(EVP_DigestUpdate(hash, bytes, size));
}

struct fl_digest fl_sha256_end(EVP_MD_CTX *hash)
{
	struct fl_digest digest;

	fl_must(EVP_DigestFinal_ex(hash, digest.bytes, NULL));
	EVP_MD_CTX_free(hash);
	return digest;
}

static enum fl_code hash_file(const char *path, struct fl_digest *digest, struct fl_error *err)
{
	int fd;

	FL_TRY(fl_open_input(path, &fd, err));

	EVP_MD_CTX *hash = fl_sha256_begin();
	char *block = fl_alloc_pages(FL_BLOCK_SIZE);
	enum fl_code code;
	size_t got;

	while ((code = fl_read_some(fd, path, block, FL_BLOCK_SIZE, &got, err)) == FL_OK && got)
		fl_sha256_add(hash, block, got);
	*digest = fl_sha256_end(hash);
	free(block);
	fl_close(&fd);
	return code;
}

struct folder_hash {
	const char *folder;
	EVP_MD_CTX *hash;
};

static enum fl_code hash_entry(void *context, const char *name, const struct stat *status,
			       struct fl_error *err)
{
	const struct folder_hash *whole = context;
	struct fl_digest digest = { 0 };

	if (*fl_path_name(name) == '.')
		return FL_NO;
	if (S_ISDIR(status->st_mode))
		return FL_OK;

	char *path = fl_format("%s/%s", whole->folder, name);
	const enum fl_code code = hash_file(path, &digest, err);

	fl_sha256_add(whole->hash, name, strlen(name) + 1);
	fl_sha256_add(whole->hash, &digest, sizeof(digest));
	free(path);
	return code;
}

enum fl_code fl_sha256_path(const char *path, struct fl_digest *digest, struct fl_error *err)
{
	struct stat status = { 0 };

	if (!fl_text_is(path, "-") && stat(path, &status) != 0)
		return fl_fail_input(err, "%s", path);
	if (S_ISREG(status.st_mode))
		return hash_file(path, digest, err);
	if (!S_ISDIR(status.st_mode))
		return fl_fail(err, FL_EUSAGE, "%s: it must be a file or a folder, not a pipe",
			       fl_input_name(path));

	struct folder_hash whole = { path, fl_sha256_begin() };
	const enum fl_code code = fl_folder_walk(path, hash_entry, &whole, err);

	*digest = fl_sha256_end(whole.hash);
	return code;
}

char *fl_print_digest(char text[FL_DIGEST_TEXT_SIZE], const struct fl_digest *digest)
{
	for (size_t i = 0; i < FL_DIGEST_SIZE; i++)
		snprintf(text + 2 * i, 3, "%02x", digest->bytes[i]);
	return text;
}

char *fl_print_sha256(char text[FL_DIGEST_TEXT_SIZE], const void *bytes, size_t size)
{
	const struct fl_digest digest = fl_sha256(bytes, size);

	return fl_print_digest(text, &digest);
}

enum fl_code fl_print_sha256_path(char text[FL_DIGEST_TEXT_SIZE], const char *path,
				  struct fl_error *err)
{
	struct fl_digest digest;

	FL_TRY(fl_sha256_path(path, &digest, err));
	fl_print_digest(text, &digest);
	return FL_OK;
}

bool fl_parse_digest(const char *text, struct fl_digest *digest)
{
	size_t size = 0;

	return text && OPENSSL_hexstr2buf_ex(digest->bytes, FL_DIGEST_SIZE, &size, text, '\0') &&
	       size == FL_DIGEST_SIZE;
}

struct fl_digest fl_derive_key(const struct fl_digest *secret, const struct fl_digest *salt,
			       const char *purpose)
{
	EVP_PKEY_CTX *hkdf = EVP_PKEY_CTX_new_id(EVP_PKEY_HKDF, NULL);
	struct fl_digest key = { 0 };
	size_t size = sizeof(key);

	fl_must(hkdf && EVP_PKEY_derive_init(hkdf) > 0 &&
		EVP_PKEY_CTX_set_hkdf_md(hkdf, EVP_sha256()) > 0 &&
		EVP_PKEY_CTX_set1_hkdf_salt(hkdf, salt->bytes, FL_DIGEST_SIZE) > 0 &&
		EVP_PKEY_CTX_set1_hkdf_key(hkdf, secret->bytes, FL_DIGEST_SIZE) > 0 &&
		(!*purpose || EVP_PKEY_CTX_add1_hkdf_info(hkdf, (const unsigned char *)purpose,
							  (int)strlen(purpose)) > 0) &&
		EVP_PKEY_derive(hkdf, key.bytes, &size) > 0);
	EVP_PKEY_CTX_free(hkdf);
	return key;
}

bool fl_agree(struct fl_digest *secret, EVP_PKEY *own, EVP_PKEY *other)
{
	EVP_PKEY_CTX *ecdh = EVP_PKEY_CTX_new(own, NULL);
	size_t size = sizeof(*secret);
	const bool has_agreed = ecdh && other && EVP_PKEY_derive_init(ecdh) > 0 &&
				EVP_PKEY_derive_set_peer(ecdh, other) > 0 &&
				EVP_PKEY_derive(ecdh, secret->bytes, &size) > 0 &&
				size == sizeof(*secret);

	EVP_PKEY_CTX_free(ecdh);
	return has_agreed;
}

size_t fl_sign_digest(unsigned char signature[FL_SIGNATURE_MAX], EVP_PKEY *key,
		      const struct fl_digest *digest)
{
	EVP_PKEY_CTX *signer = EVP_PKEY_CTX_new(key, NULL);
	size_t size = FL_SIGNATURE_MAX;
	const bool has_signed =
		signer && EVP_PKEY_sign_init(signer) > 0 &&
		EVP_PKEY_sign(signer, signature, &size, digest->bytes, FL_DIGEST_SIZE) > 0;

	EVP_PKEY_CTX_free(signer);
	return has_signed ? size : 0;
}

bool fl_is_signature(const unsigned char *signature, size_t size, EVP_PKEY *key,
		     const struct fl_digest *digest)
{
	EVP_PKEY_CTX *checker = key ? EVP_PKEY_CTX_new(key, NULL) : NULL;
	const bool is_genuine =
		checker && EVP_PKEY_verify_init(checker) > 0 &&
		EVP_PKEY_verify(checker, signature, size, digest->bytes, FL_DIGEST_SIZE) == 1;

	EVP_PKEY_CTX_free(checker);
	return is_genuine;
}
