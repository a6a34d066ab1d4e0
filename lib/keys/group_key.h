/* A key pair that many kits share, so that an envelope for all of them needs only one reader.
 *
 * Its issuer seals the private half to each member and then forgets it. So only the members can
 * open what is sealed to it, as if each had been named as a reader. Texts here are words of base64,
 * which the caller frees. */
#pragma once
#include "keys/seal.h"

/* One member's copy of a group's key. */
struct fl_group_key {
	char *name, *member, *sealed;
};

/* Fill in copy->sealed, for the member who holds `card`. */
enum fl_code fl_group_key_seal(struct fl_group_key *copy, const EVP_PKEY *key,
			       const struct fl_kit *kit, const char *card,
			       struct fl_error *err) FL_MUST_USE;
/* The caller frees *key. */
enum fl_code fl_group_key_open(EVP_PKEY **key, const struct fl_group_key *copy,
			       const struct fl_kit *kit, const char *issuer,
			       struct fl_error *err) FL_MUST_USE;
