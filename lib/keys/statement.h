/* A statement is a record that a kit has signed.
 *
 * Its body is its fields from format= up to signature=. The last of them is certificate=, the
 * SHA-256 of the signer's certificate. What is signed is the SHA-256 of "flpipe statement" and of
 * each key and value of the body, each followed by a NUL. That digest also names the statement,
 * since a signature differs each time. Fields before and after the body are not covered. */
#pragma once
#include "keys/identity.h"
#include "keys/kit.h"
#include "keys/primitives.h"
#include "record/stored_format.h"

struct fl_statement {
	char *text; /* It holds the strings of `record`. */
	struct fl_record record;
	struct fl_digest digest;
	char sha256[FL_DIGEST_TEXT_SIZE];
};

/* Parse the first line of `text`. Free the statement, on failure too. The message has no place. */
enum fl_code fl_statement_parse(struct fl_statement *statement, const char *text,
				const struct fl_stored_format *format,
				struct fl_error *err) FL_MUST_USE;
void fl_statement_free(struct fl_statement *statement);
/* The value of a key in the body, or "" if it has none. */
const char *fl_statement_get(const struct fl_statement *statement, const char *key);
bool fl_statement_has(const struct fl_statement *statement, const char *key, const char *value);

/* Sign the record that `line` holds, and append certificate=, signature= and the kit's card=. */
enum fl_code fl_statement_sign(struct fl_buffer *line, const struct fl_stored_format *format,
			       const struct fl_kit *kit, struct fl_error *err) FL_MUST_USE;

struct fl_signer {
	char sha256[FL_DIGEST_TEXT_SIZE];
	X509 *certificate;
	struct fl_identity holder;
};

/* The certificates seen so far, since parsing one takes longer than checking a signature. */
struct fl_signers {
	const X509 *authority; /* The caller sets it. */
	struct fl_signer *items;
	size_t count;
};

/* Add the certificate in `card`. FL_EDATA unless the authority issued it. */
enum fl_code fl_signers_add(struct fl_signers *signers, const char *card,
			    struct fl_error *err) FL_MUST_USE;
void fl_signers_free(struct fl_signers *signers);
/* Find who signed the statement, among `signers` or by its own card=. FL_EDATA unless the signature
 * holds, and is from a kit with that role. When the kit was valid is the caller's to check. *signer
 * lasts until the next call. The message has no place. */
enum fl_code fl_statement_verify(const struct fl_statement *statement, struct fl_signers *signers,
				 enum fl_role role, const struct fl_signer **signer,
				 struct fl_error *err) FL_MUST_USE;
/* The same for a statement that was just made: its kit must be valid now, as far as `kit` knows. */
enum fl_code fl_statement_verify_now(const struct fl_statement *statement,
				     struct fl_signers *signers, const struct fl_kit *kit,
				     enum fl_role role, const struct fl_signer **signer,
				     struct fl_error *err) FL_MUST_USE;
