#include "keys/group_limit.h"

#include <openssl/x509v3.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

/* The arc 2.25 takes any UUID, without registration. */
#define OID "2.25.78278473225073724567196413902460155028"

/* The index of the limit among the certificate's extensions, or -1. */
static int find(const X509 *certificate)
{
	ASN1_OBJECT *oid = OBJ_txt2obj(OID, 1);

	if (!oid)
		fl_out_of_memory();

	const int position = X509_get_ext_by_OBJ(certificate, oid, -1);

	ASN1_OBJECT_free(oid);
	return position;
}

bool fl_group_limit_add(X509 *certificate, const char *groups)
{
	if (!*groups)
		return true;

	char *value = fl_format("critical,ASN1:FORMAT:UTF8,UTF8String:%s", groups);
	X509_EXTENSION *extension = X509V3_EXT_nconf(NULL, NULL, OID, value);
	const bool added = extension && X509_add_ext(certificate, extension, -1);

	X509_EXTENSION_free(extension);
	free(value);
	return added;
}

void fl_group_limit_read(const X509 *certificate, char groups[FL_GROUPS_MAX + 1])
{
	const int position = find(certificate);

	groups[0] = '\0';
	if (position < 0)
		return;

	const ASN1_OCTET_STRING *value =
		X509_EXTENSION_get_data(X509_get_ext(certificate, position));
	const unsigned char *der = ASN1_STRING_get0_data(value);
	ASN1_UTF8STRING *text = d2i_ASN1_UTF8STRING(NULL, &der, ASN1_STRING_length(value));

	if (text && ASN1_STRING_length(text) <= FL_GROUPS_MAX)
		snprintf(groups, FL_GROUPS_MAX + 1, "%.*s", ASN1_STRING_length(text),
			 ASN1_STRING_get0_data(text));
	ASN1_UTF8STRING_free(text);
}

bool fl_group_limit_is_only_unknown(const X509 *certificate)
{
	char groups[FL_GROUPS_MAX + 1];
	const int own = find(certificate);

	for (int i = -1; (i = X509_get_ext_by_critical(certificate, 1, i)) >= 0;)
		if (i != own && !X509_supported_extension(X509_get_ext(certificate, i)))
			return false;
	fl_group_limit_read(certificate, groups);
	return groups[0] != '\0';
}
