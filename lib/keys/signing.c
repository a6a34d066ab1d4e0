#include "keys/signing.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/number.h"
#include "keys/certificate.h"
#include "keys/group_limit.h"

#define CURVE "prime256v1"
#define AUTHORITY_LIFETIME (FL_AUTHORITY_YEARS * 365.25 * FL_DAY)
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"

EVP_PKEY *fl_key_new(void)
{
	return EVP_EC_gen(CURVE);
}

bool fl_key_is_usable(const EVP_PKEY *key)
{
	char curve[32];

	return key && EVP_PKEY_get_group_name(key, curve, sizeof(curve), NULL) &&
	       fl_text_is(curve, CURVE);
}

/* TLS libraries match a wildcard only before two or more labels that are strictly a host's. */
static bool may_follow_wildcard(const char *labels)
{
	return strchr(labels, '.') && !strchr(labels, '_') && !strchr(".-", labels[0]) &&
	       !strchr(".-", labels[strlen(labels) - 1]) && !strstr(labels, "..") &&
	       !strstr(labels, ".-") && !strstr(labels, "-.");
}

static GENERAL_NAME *host_name(const char *host)
{
	const char *labels = fl_text_starts(host, "*.") ? host + 2 : host;
	GENERAL_NAME *name = a2i_GENERAL_NAME(NULL, NULL, NULL, GEN_IPADD, host, 0);

	ERR_clear_error();
	if (name || !*labels || strlen(host) > 253 || labels[strspn(labels, HOST_CHARACTERS)] ||
	    (labels != host && !may_follow_wildcard(labels)))
		return name;
	return a2i_GENERAL_NAME(NULL, NULL, NULL, GEN_DNS, host, 0);
}

bool fl_host_valid(const char *host)
{
	GENERAL_NAME *name = host_name(host);
	const bool valid = name != NULL;

	GENERAL_NAME_free(name);
	return valid;
}

/* Naming the string's type lifts X.520's limit of 64 characters, which an id may pass. */
static bool add_part(X509_NAME *subject, int nid, const char *text)
{
	return X509_NAME_add_entry_by_NID(subject, nid, V_ASN1_UTF8STRING,
					  (const unsigned char *)text, -1, -1, 0);
}

/* The subject of a holder's certificate, or with no holder one that has only `name`. NULL on
 * failure. The caller frees it. */
static X509_NAME *new_subject(const char *name, const struct fl_identity *holder)
{
	X509_NAME *subject = X509_NAME_new();
	char rank[FL_NUMBER_SIZE];

	if (subject &&
	    (!holder ||
	     (add_part(subject, NID_organizationName, FL_ORGANIZATION) &&
	      add_part(subject, NID_organizationalUnitName, fl_role_names[holder->role]))) &&
	    add_part(subject, NID_commonName, name) &&
	    (!holder || holder->rank == FL_ANY_RANK ||
	     add_part(subject, NID_title, fl_print_u64(rank, (uint64_t)holder->rank))))
		return subject;
	X509_NAME_free(subject);
	return NULL;
}

static bool set_subject(X509 *certificate, const char *name, const struct fl_identity *holder)
{
	X509_NAME *subject = new_subject(name, holder);
	const bool is_set = subject && X509_set_subject_name(certificate, subject);

	X509_NAME_free(subject);
	return is_set;
}

X509_REQ *fl_sign_request(EVP_PKEY *key, const char *name)
{
	X509_REQ *request = X509_REQ_new();
	X509_NAME *subject = new_subject(name, NULL);

	if (!request || !subject || !X509_REQ_set_subject_name(request, subject) ||
	    !X509_REQ_set_pubkey(request, key) || X509_REQ_sign(request, key, EVP_sha256()) <= 0) {
		X509_REQ_free(request);
		request = NULL;
	}
	X509_NAME_free(subject);
	return request;
}

/* A certificate is valid from a day ago, so that hosts with slow clocks accept it. */
static bool begin_certificate(X509 *certificate, EVP_PKEY *key, time_t end)
{
	BIGNUM *serial = BN_new();
	const bool begun = certificate && serial &&
			   BN_rand(serial, 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
			   BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) &&
			   X509_set_version(certificate, X509_VERSION_3) &&
			   X509_gmtime_adj(X509_getm_notBefore(certificate), -FL_DAY) &&
			   ASN1_TIME_set(X509_getm_notAfter(certificate), end) &&
			   X509_set_pubkey(certificate, key);

	BN_free(serial);
	return begun;
}

static bool extend(X509 *certificate, X509 *issuer, int nid, const char *value)
{
	X509_EXTENSION *extension;
	X509V3_CTX context;
	bool added;

	X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
	extension = X509V3_EXT_nconf_nid(NULL, &context, nid, value);
	added = extension && X509_add_ext(certificate, extension, -1);
	X509_EXTENSION_free(extension);
	return added;
}

static bool add_hosts(X509 *certificate, const struct fl_grant *grant)
{
	GENERAL_NAMES *names = GENERAL_NAMES_new();
	bool added = names != NULL;

	for (size_t i = 0; added && i < grant->host_count; i++) {
		GENERAL_NAME *name = host_name(grant->hosts[i]);

		added = name && sk_GENERAL_NAME_push(names, name) > 0;
	}
	if (added && grant->host_count)
		added = X509_add1_ext_i2d(certificate, NID_subject_alt_name, names, 0, 0) == 1;
	GENERAL_NAMES_free(names);
	return added;
}

static bool finish_certificate(X509 *certificate, X509 *issuer, EVP_PKEY *issuer_key)
{
	return X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) &&
	       extend(certificate, issuer, NID_subject_key_identifier, "hash") &&
	       extend(certificate, issuer, NID_authority_key_identifier, "keyid:always") &&
	       X509_sign(certificate, issuer_key, EVP_sha256()) > 0;
}

X509 *fl_sign_authority(EVP_PKEY *key)
{
	char fingerprint[FL_FINGERPRINT_SIZE], name[64];
	X509 *made = X509_new();

	snprintf(name, sizeof(name), "flpipe CA %s", fl_print_fingerprint(fingerprint, key));
	if (begin_certificate(made, key, time(NULL) + (time_t)AUTHORITY_LIFETIME) &&
	    set_subject(made, name, NULL) &&
	    extend(made, made, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
	    extend(made, made, NID_key_usage, "critical,keyCertSign,cRLSign") &&
	    finish_certificate(made, made, key))
		return made;
	X509_free(made);
	return NULL;
}

X509 *fl_sign_certificate(X509 *authority, EVP_PKEY *authority_key, EVP_PKEY *holder_key,
			  const struct fl_grant *grant)
{
	/* An X.509 certificate is still valid in its last second, hence the - 1. */
	const time_t end = time(NULL) + (time_t)FL_MIN(grant->lifetime - 1, AUTHORITY_LIFETIME);
	const bool serves = grant->holder.role == FL_ROLE_SERVER;
	X509 *made = X509_new();

	if (begin_certificate(made, holder_key, FL_MIN(end, fl_certificate_end(authority))) &&
	    set_subject(made, grant->holder.name, &grant->holder) && add_hosts(made, grant) &&
	    extend(made, authority, NID_basic_constraints, "critical,CA:FALSE") &&
	    extend(made, authority, NID_key_usage, "critical,digitalSignature,keyAgreement") &&
	    extend(made, authority, NID_ext_key_usage,
		   serves ? "serverAuth,clientAuth" : "clientAuth") &&
	    fl_group_limit_add(made, grant->holder.groups) &&
	    finish_certificate(made, authority, authority_key))
		return made;
	X509_free(made);
	return NULL;
}

static bool add_revocation(X509_CRL *list, X509 *certificate, ASN1_TIME *now)
{
	X509_REVOKED *entry = X509_REVOKED_new();

	if (entry && X509_REVOKED_set_serialNumber(entry, X509_get_serialNumber(certificate)) &&
	    X509_REVOKED_set_revocationDate(entry, now) && X509_CRL_add0_revoked(list, entry))
		return true;
	X509_REVOKED_free(entry);
	return false;
}

static bool fill_revocations(X509_CRL *list, X509_CRL *previous, STACK_OF(X509) *certificates)
{
	STACK_OF(X509_REVOKED) *earlier = previous ? X509_CRL_get_REVOKED(previous) : NULL;
	ASN1_TIME *now = ASN1_TIME_set(NULL, time(NULL));
	ASN1_INTEGER *number = ASN1_INTEGER_new();
	bool filled = now && number && X509_CRL_set1_lastUpdate(list, now) &&
		      ASN1_INTEGER_set_uint64(number,
					      previous ? fl_revocations_number(previous) + 1 : 0) &&
		      X509_CRL_add1_ext_i2d(list, NID_crl_number, number, 0, 0) == 1;

	for (int i = 0; filled && i < sk_X509_REVOKED_num(earlier); i++) {
		X509_REVOKED *copy = X509_REVOKED_dup(sk_X509_REVOKED_value(earlier, i));

		filled = copy && X509_CRL_add0_revoked(list, copy);
	}
	for (int i = 0; filled && i < sk_X509_num(certificates); i++)
		filled = add_revocation(list, sk_X509_value(certificates, i), now);
	ASN1_INTEGER_free(number);
	ASN1_TIME_free(now);
	return filled;
}

/* RFC 5280 requires the authority's key identifier, and strict verifiers refuse a list without. */
static bool set_issuer(X509_CRL *list, X509 *authority)
{
	AUTHORITY_KEYID identifier = { .keyid = (ASN1_OCTET_STRING *)X509_get0_subject_key_id(
					       authority) };

	return X509_CRL_set_issuer_name(list, X509_get_subject_name(authority)) &&
	       X509_CRL_add1_ext_i2d(list, NID_authority_key_identifier, &identifier, 0, 0) == 1;
}

/* A list lasts as long as its authority, so that failing to renew it cannot lock everybody out. */
X509_CRL *fl_sign_revocations(X509 *authority, EVP_PKEY *authority_key, X509_CRL *previous,
			      STACK_OF(X509) *certificates)
{
	X509_CRL *list = X509_CRL_new();

	if (list && X509_CRL_set_version(list, X509_CRL_VERSION_2) && set_issuer(list, authority) &&
	    X509_CRL_set1_nextUpdate(list, X509_get0_notAfter(authority)) &&
	    fill_revocations(list, previous, certificates) && X509_CRL_sort(list) &&
	    X509_CRL_sign(list, authority_key, EVP_sha256()) > 0)
		return list;
	X509_CRL_free(list);
	return NULL;
}
