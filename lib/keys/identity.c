#include "keys/identity.h"

#include <inttypes.h>

const char *const fl_role_names[] = { "site", "server", "admin", NULL };

enum fl_code fl_identity_check_rank(const struct fl_identity *identity, int64_t rank,
				    struct fl_error *err)
{
	if (!identity || identity->rank == FL_ANY_RANK || identity->rank == rank)
		return FL_OK;
	return fl_fail(err, FL_EDENIED, "the kit of %s is for rank %" PRId32 ", not rank %" PRId64,
		       identity->name, identity->rank, rank);
}
