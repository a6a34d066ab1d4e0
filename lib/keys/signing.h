/* Making keys, requests, certificates and revocation lists. Each gives NULL if OpenSSL fails. */
#pragma once
#include <openssl/x509.h>

#include "keys/identity.h"

#define FL_AUTHORITY_YEARS 20

/* What a new certificate is to say. */
struct fl_grant {
	struct fl_identity holder;
	/* The kit is to have no limit on groups, even if the name's last kit had one. */
	bool lifts_group_limit;
	const char **hosts; /* Names and addresses, for a server. */
	size_t host_count;
	double lifetime; /* In seconds. The certificate ends no later than the authority's. */
};

/* A P-256 key: every gRPC build accepts that curve, and sealing can use it too. */
EVP_PKEY *fl_key_new(void);
bool fl_key_is_usable(const EVP_PKEY *key);
bool fl_host_valid(const char *host);

X509_REQ *fl_sign_request(EVP_PKEY *key, const char *name);
X509 *fl_sign_authority(EVP_PKEY *key);
X509 *fl_sign_certificate(X509 *authority, EVP_PKEY *authority_key, EVP_PKEY *holder_key,
			  const struct fl_grant *grant);
/* Sign a list that holds `previous` and `certificates`. Both are NULL for a CA's first list. */
X509_CRL *fl_sign_revocations(X509 *authority, EVP_PKEY *authority_key, X509_CRL *previous,
			      STACK_OF(X509) *certificates);
