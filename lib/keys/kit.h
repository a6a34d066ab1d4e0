/* A kit: one holder's key and certificate with those of its authority, as a tar archive. */
#pragma once
#include <openssl/x509.h>
#include <stdbool.h>

#include "base/buffer.h"
#include "base/output.h"

/* A kit that only awaits the reply to its first request has nothing but `next_key`. */
struct fl_kit {
	EVP_PKEY *key;
	X509 *certificate, *authority;
	X509_CRL *revoked;
	char *revoked_path; /* Where the authority keeps its latest list, or NULL. */
	EVP_PKEY *next_key; /* Of a request that has had no reply, or NULL. */
};

/* Read a kit that is ready for use. The caller frees it, on failure too. */
enum fl_code fl_kit_load(struct fl_kit *kit, const char *path, struct fl_error *err) FL_MUST_USE;
/* The same from the bytes of the file `name`, and it may still await its first reply. */
enum fl_code fl_kit_parse(struct fl_kit *kit, const struct fl_buffer *bytes, const char *name,
			  struct fl_error *err) FL_MUST_USE;
/* Write it to an output that was opened with FL_OUTPUT_PRIVATE, and commit that. */
enum fl_code fl_kit_commit(const struct fl_kit *kit, struct fl_output *output,
			   struct fl_error *err) FL_MUST_USE;
void fl_kit_free(struct fl_kit *kit); /* Leaves it zeroed. */

/* Take over `list` if it is the authority's and later than the kit's; else free it.
 * False if it is NULL or another authority's. */
bool fl_kit_adopt_revocations(struct fl_kit *kit, X509_CRL *list);
/* FL_EDENIED unless the kit's authority issued `certificate`, and it is neither revoked nor
 * expired. The message names its holder and what to do, and has no place. */
enum fl_code fl_kit_verify(const struct fl_kit *kit, X509 *certificate,
			   struct fl_error *err) FL_MUST_USE;
/* The same message for a refusal whose X509_V_ERR_ `cause` is known already. */
void fl_kit_explain(struct fl_error *err, const X509 *certificate, int cause);
/* Warn if the certificate in the file `name` has under 30 days to go. */
void fl_kit_warn_of_expiry(const X509 *certificate, const char *name,
			   const struct fl_observer *observer);
