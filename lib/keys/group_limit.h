/* The extension in which a certificate limits its holder's live groups: a UTF8String of globs with
 * commas between. It is critical, so a server that could not enforce it refuses the kit. */
#pragma once
#include <openssl/x509.h>

#include "keys/identity.h"

/* Adds nothing if `groups` is empty. False if OpenSSL fails. */
bool fl_group_limit_add(X509 *certificate, const char *groups);
/* `groups` is left empty if the certificate has no limit, or one that cannot be read. */
void fl_group_limit_read(const X509 *certificate, char groups[FL_GROUPS_MAX + 1]);
/* Whether a readable limit is the only critical extension that OpenSSL does not know. */
bool fl_group_limit_is_only_unknown(const X509 *certificate);
