/* A kit: a tar archive of a holder's key and certificate, and the CA's certificate and CRL. */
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
	EVP_PKEY *next_key; /* The key of a request that has had no reply, or NULL. */
};

/* Read a kit that is ready for use. The caller frees it, on failure too. */
enum fl_code fl_kit_load(struct fl_kit *kit, const char *path, struct fl_error *err) FL_MUST_USE;
/* Parse the bytes of the file `name`. This also accepts a kit that still awaits its first reply. */
enum fl_code fl_kit_parse(struct fl_kit *kit, const struct fl_buffer *bytes, const char *name,
			  struct fl_error *err) FL_MUST_USE;
/* Write the kit to an output that was opened with FL_OUTPUT_PRIVATE, and commit the output. */
enum fl_code fl_kit_commit(const struct fl_kit *kit, struct fl_output *output,
			   struct fl_error *err) FL_MUST_USE;
void fl_kit_free(struct fl_kit *kit); /* Leaves it zeroed. */

/* Keep `list` in the kit if the kit's authority signed it and it is newer than the kit's own;
 * otherwise free it. Returns false if `list` is NULL or another authority's. */
bool fl_kit_adopt_revocations(struct fl_kit *kit, X509_CRL *list);
/* FL_EDENIED unless the kit's authority issued `certificate`, and it is neither revoked nor
 * expired. The message names its holder and what to do, and has no "where: " prefix. */
enum fl_code fl_kit_verify(const struct fl_kit *kit, X509 *certificate,
			   struct fl_error *err) FL_MUST_USE;
/* Fill *err as fl_kit_verify would, for a `cause` that is one of OpenSSL's X509_V_ERR_ values. */
void fl_kit_explain(struct fl_error *err, const X509 *certificate, int cause);
/* Warn if the certificate in the file `name` has under 30 days to go. */
void fl_kit_warn_of_expiry(const X509 *certificate, const char *name,
			   const struct fl_observer *observer);
