#include "keys/identity.h"

#include <fnmatch.h>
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

enum fl_code fl_identity_check_group(const struct fl_identity *identity, const char *group,
				     struct fl_error *err)
{
	char globs[sizeof(identity->groups)];

	if (!identity || !identity->groups[0])
		return FL_OK;
	memcpy(globs, identity->groups, sizeof(globs));
	for (char *rest = globs, *glob; (glob = strsep(&rest, ","));)
		if (fnmatch(glob, group, 0) == 0)
			return FL_OK;
	return fl_fail(err, FL_EDENIED, "the kit of %s may not join %s%s; it is for %s",
		       identity->name, *group ? "group " : "the unnamed group", group,
		       identity->groups);
}
