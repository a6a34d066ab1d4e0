/* Who a certificate says that its holder is. */
#pragma once
#include <stdint.h>
#include <time.h>

#include "base/text.h"

enum fl_role {
	FL_ROLE_SITE,
	FL_ROLE_SERVER,
	FL_ROLE_ADMIN
};
extern const char *const fl_role_names[]; /* The names by role, then NULL. */

#define FL_ANY_RANK (-1)
#define FL_GROUPS_MAX 512 /* With the longest name, the certificate still fits in a card. */

struct fl_identity {
	char name[FL_ID_MAX + 1];
	enum fl_role role;
	int32_t rank; /* The only rank that the holder may take, or FL_ANY_RANK. */
	/* Globs for the live groups that it may join, with commas between. Empty allows all. */
	char groups[FL_GROUPS_MAX + 1];
	time_t expires; /* 0 unless this was read from a certificate. */
};

/* FL_EDENIED if the holder may not take `rank`, in words that suit both ends. NULL may take any. */
enum fl_code fl_identity_check_rank(const struct fl_identity *identity, int64_t rank,
				    struct fl_error *err) FL_MUST_USE;
/* The same for a live group. The unnamed group is "". */
enum fl_code fl_identity_check_group(const struct fl_identity *identity, const char *group,
				     struct fl_error *err) FL_MUST_USE;
