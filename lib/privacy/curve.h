/* Secrets as numbers modulo the order of the group P-256, in big-endian: as private keys, and split
 * into Shamir's shares. */
#pragma once
#include "keys/primitives.h"

struct fl_curve_point {
	unsigned char bytes[65]; /* Uncompressed. */
};

struct fl_digest fl_scalar_random(void);
/* False for a scalar that is no private key. */
bool fl_point_of(struct fl_curve_point *point, const struct fl_digest *scalar);
bool fl_point_is_valid(const struct fl_curve_point *point);
/* ECDH. False if the point is not on the curve. */
bool fl_point_agree(struct fl_digest *secret, const struct fl_digest *scalar,
		    const struct fl_curve_point *point);

/* Make `count` shares, of which any `threshold` give the secret and fewer say nothing of it. The
 * share of the holder at place i is the value at x = i + 1. */
void fl_shamir_split(const struct fl_digest *secret, size_t threshold, struct fl_digest *shares,
		     size_t count);
/* Rebuild `count` secrets from the holders at `threshold` distinct places. shares[h] has the shares
 * of the holder places[h], one for each secret. */
void fl_shamir_combine(const size_t *places, const struct fl_digest *const *shares,
		       size_t threshold, struct fl_digest *secrets, size_t count);
