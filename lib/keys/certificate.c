#include "keys/certificate.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/number.h"
#include "keys/group_limit.h"
#include "keys/primitives.h"
#include "record/record.h"

/* An absent or overlong part reads as empty. */
static char *subject_part(const X509_NAME *subject, int nid, char text[FL_ID_MAX + 1])
{
	const int position = X509_NAME_get_index_by_NID(subject, nid, -1);
	unsigned char *utf8 = NULL;
	int size = -1;

	if (position >= 0)
		size = ASN1_STRING_to_UTF8(
			&utf8, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, position)));
	text[0] = '\0';
	if (size > 0 && size <= FL_ID_MAX && !memchr(utf8, '\0', (size_t)size)) {
		memcpy(text, utf8, (size_t)size);
		text[size] = '\0';
	}
	OPENSSL_free(utf8);
	return text;
}

void fl_subject_identity(const X509_NAME *subject, struct fl_identity *identity)
{
	char part[FL_ID_MAX + 1];
	uint64_t rank;

	*identity = (struct fl_identity){ .role = FL_ROLE_SITE, .rank = FL_ANY_RANK };
	subject_part(subject, NID_commonName, identity->name);
	if (!fl_text_is(subject_part(subject, NID_organizationName, part), FL_ORGANIZATION))
		return;
	subject_part(subject, NID_organizationalUnitName, part);
	for (int role = 0; fl_role_names[role]; role++)
		if (fl_text_is(part, fl_role_names[role]))
			identity->role = role;
	if (fl_parse_u64(subject_part(subject, NID_title, part), &rank) && rank <= INT32_MAX)
		identity->rank = (int32_t)rank;
}

void fl_certificate_identity(const X509 *certificate, struct fl_identity *identity)
{
	fl_subject_identity(X509_get_subject_name(certificate), identity);
	fl_group_limit_read(certificate, identity->groups);
	identity->expires = fl_certificate_end(certificate);
}

static void add_host(struct fl_buffer *hosts, const char *comma, const GENERAL_NAME *name)
{
	char address[INET6_ADDRSTRLEN];

	if (name->type == GEN_DNS) {
		fl_buffer_printf(hosts, "%s%.*s", comma, ASN1_STRING_length(name->d.dNSName),
				 ASN1_STRING_get0_data(name->d.dNSName));
	} else if (name->type == GEN_IPADD) {
		const int length = ASN1_STRING_length(name->d.iPAddress);

		if ((length == 4 || length == 16) &&
		    inet_ntop(length == 4 ? AF_INET : AF_INET6,
			      ASN1_STRING_get0_data(name->d.iPAddress), address, sizeof(address)))
			fl_buffer_printf(hosts, "%s%s", comma, address);
	}
}

void fl_certificate_hosts(const X509 *certificate, struct fl_buffer *hosts)
{
	GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
	const size_t start = hosts->size;

	for (int i = 0; i < sk_GENERAL_NAME_num(names); i++)
		add_host(hosts, hosts->size > start ? "," : "", sk_GENERAL_NAME_value(names, i));
	GENERAL_NAMES_free(names);
	if (hosts->size > start)
		fl_text_make_printable(hosts->data + start);
}

static time_t unix_time(const ASN1_TIME *when)
{
	struct tm parts;

	return ASN1_TIME_to_tm(when, &parts) ? timegm(&parts) : 0;
}

time_t fl_certificate_start(const X509 *certificate)
{
	return unix_time(X509_get0_notBefore(certificate));
}

time_t fl_certificate_end(const X509 *certificate)
{
	return unix_time(X509_get0_notAfter(certificate));
}

time_t fl_certificate_last_valid(const X509 *certificate, X509_CRL *list)
{
	X509_REVOKED *entry;

	return list && X509_CRL_get0_by_serial(list, &entry, X509_get0_serialNumber(certificate)) ?
		       FL_MIN(unix_time(X509_REVOKED_get0_revocationDate(entry)),
			      fl_certificate_end(certificate)) :
		       fl_certificate_end(certificate);
}

bool fl_certificate_expired(const X509 *certificate)
{
	return fl_certificate_end(certificate) <= time(NULL);
}

bool fl_certificate_ends_soon(const X509 *certificate)
{
	const time_t left = fl_certificate_end(certificate) - time(NULL);

	return left > 0 && left < 30 * FL_DAY;
}

/* A wrong signature is no failure here, so clear OpenSSL's queue lest a later call report it. */
static bool verified(int outcome)
{
	ERR_clear_error();
	return outcome == 1;
}

bool fl_certificate_is_from(X509 *certificate, const X509 *authority)
{
	return verified(X509_verify(certificate, X509_get0_pubkey(authority)));
}

bool fl_revocations_are_from(X509_CRL *list, const X509 *authority)
{
	return verified(X509_CRL_verify(list, X509_get0_pubkey(authority)));
}

bool fl_certificate_revoked(const X509 *certificate, X509_CRL *list)
{
	return list && X509_CRL_get0_by_serial(list, NULL, X509_get0_serialNumber(certificate));
}

uint64_t fl_revocations_number(const X509_CRL *list)
{
	ASN1_INTEGER *extension = X509_CRL_get_ext_d2i(list, NID_crl_number, NULL, NULL);
	uint64_t number = 0;

	if (extension)
		ASN1_INTEGER_get_uint64(&number, extension);
	ASN1_INTEGER_free(extension);
	return number;
}

char *fl_print_date(char text[FL_DATE_SIZE], time_t when)
{
	struct tm parts;

	if (!gmtime_r(&when, &parts) || !strftime(text, FL_DATE_SIZE, "%FT%TZ", &parts))
		text[0] = '\0';
	return text;
}

char *fl_print_fingerprint(char text[FL_FINGERPRINT_SIZE], const EVP_PKEY *key)
{
	char sha256[FL_DIGEST_TEXT_SIZE];
	unsigned char *der = NULL;
	const int size = key ? i2d_PUBKEY(key, &der) : 0;

	snprintf(text, FL_FINGERPRINT_SIZE, "%.*s", FL_FINGERPRINT_SIZE - 1,
		 size > 0 ? fl_print_sha256(sha256, der, (size_t)size) : "");
	OPENSSL_free(der);
	return text;
}

static const char *status_of(const X509 *certificate, X509_CRL *revoked)
{
	if (fl_certificate_revoked(certificate, revoked))
		return "revoked";
	if (fl_certificate_expired(certificate))
		return "expired";
	return fl_certificate_ends_soon(certificate) ? "expiring" : "valid";
}

void fl_put_expiry(struct fl_buffer *line, time_t when)
{
	char date[FL_DATE_SIZE];

	if (when)
		fl_put(line, "expires", fl_print_date(date, when));
}

void fl_put_certificate(struct fl_buffer *lines, const X509 *certificate, const X509 *authority,
			X509_CRL *revoked)
{
	char fingerprint[FL_FINGERPRINT_SIZE];
	struct fl_buffer hosts = { 0 };
	struct fl_identity holder;

	fl_certificate_identity(certificate, &holder);
	fl_certificate_hosts(certificate, &hosts);
	fl_put(lines, "name", holder.name);
	fl_put(lines, "role", fl_role_names[holder.role]);
	if (holder.rank != FL_ANY_RANK)
		fl_put_u64(lines, "rank", (uint64_t)holder.rank);
	if (hosts.size)
		fl_put(lines, "hosts", hosts.data);
	fl_put(lines, "status", status_of(certificate, revoked));
	fl_put_expiry(lines, holder.expires);
	fl_put(lines, "key", fl_print_fingerprint(fingerprint, X509_get0_pubkey(certificate)));
	fl_put(lines, "ca", fl_print_fingerprint(fingerprint, X509_get0_pubkey(authority)));
	if (holder.groups[0])
		fl_put(lines, "groups", holder.groups);
	fl_put_end(lines);
	fl_buffer_free(&hosts);
}
