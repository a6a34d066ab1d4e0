/* Which of a name's certificates a later one has replaced. */
#pragma once
#include <openssl/x509.h>

/* `held` has one name's unrevoked certificates, oldest first. Those that were replaced stay in it,
 * and the rest are taken out. Returns how many different kits among the rest are still valid. */
int fl_keep_superseded(STACK_OF(X509) *held);
