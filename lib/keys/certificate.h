/* Reading certificates and revocation lists. The subject of a kit's certificate is
 * O=flpipe, OU=ROLE, CN=NAME, and title=RANK if it is tied to one. */
#pragma once
#include <openssl/x509.h>
#include <stdbool.h>
#include <time.h>

#include "base/buffer.h"
#include "keys/identity.h"

#define FL_ORGANIZATION "flpipe"
#define FL_DAY 86400
#define FL_DATE_SIZE 32
#define FL_FINGERPRINT_SIZE 33

/* A subject that fl-keys did not make is read as a site that may take any rank. */
void fl_subject_identity(const X509_NAME *subject, struct fl_identity *identity);
void fl_certificate_identity(const X509 *certificate, struct fl_identity *identity);
/* Append the certificate's host names and addresses, with commas between. */
void fl_certificate_hosts(const X509 *certificate, struct fl_buffer *hosts);
time_t fl_certificate_start(const X509 *certificate);
time_t fl_certificate_end(const X509 *certificate);
/* Its end, or if `list` has it, when it was revoked. `list` may be NULL. */
time_t fl_certificate_last_valid(const X509 *certificate, X509_CRL *list);
bool fl_certificate_expired(const X509 *certificate);
bool fl_certificate_ends_soon(const X509 *certificate); /* Still valid, for under 30 days. */
bool fl_certificate_is_from(X509 *certificate, const X509 *authority);
/* `list` may be NULL. */
bool fl_certificate_revoked(const X509 *certificate, X509_CRL *list);

bool fl_revocations_are_from(X509_CRL *list, const X509 *authority);
/* Each revocation raises the list's number, so that an old list cannot replace a newer one. */
uint64_t fl_revocations_number(const X509_CRL *list);

/* Both return `text`. A date reads 2027-01-31T12:00:00Z. A fingerprint is the first half of the
 * public key's SHA-256, in hexadecimal. */
char *fl_print_date(char text[FL_DATE_SIZE], time_t when);
char *fl_print_fingerprint(char text[FL_FINGERPRINT_SIZE], const EVP_PKEY *key);
/* Append the field expires=, as a date. Nothing if `when` is 0. */
void fl_put_expiry(struct fl_buffer *line, time_t when);
/* Append the record line that fl-keys list prints. */
void fl_put_certificate(struct fl_buffer *lines, const X509 *certificate, const X509 *authority,
			X509_CRL *revoked);
