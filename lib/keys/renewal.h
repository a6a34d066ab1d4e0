/* Which of a name's certificates a later one has replaced. */
#pragma once
#include <openssl/x509.h>

#include "keys/identity.h"

/* What a new kit for `holder` renews: the name's last certificate for that role and rank, or else
 * its last of all, whether valid or not. *found is zeroed if the name has none. */
void fl_find_predecessor(STACK_OF(X509) *issued, const struct fl_identity *holder,
			 struct fl_identity *found);
/* `held` has one name's unrevoked certificates, oldest first. Those that were replaced stay in it,
 * and the rest are taken out. Returns how many different kits among the rest are still valid. */
int fl_narrow_to_replaced(STACK_OF(X509) *held);
