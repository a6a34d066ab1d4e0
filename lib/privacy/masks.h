/* Masks: streams of AES-256-CTR that are added to words, or taken from them, modulo 2^64. */
#pragma once
#include <stdint.h>

#include "keys/primitives.h"

struct fl_mask {
	EVP_CIPHER_CTX *stream;
	bool is_subtracted;
};

/* Zeroed, it is empty. */
struct fl_masks {
	struct fl_mask *items;
	size_t count, capacity;
};

/* A stream from counter 0, whose key is derived as by fl_derive_key. The caller frees it. */
EVP_CIPHER_CTX *fl_stream_new(const struct fl_digest *secret, const struct fl_digest *salt,
			      const char *purpose);
#define FL_STREAM_WORDS 1024
/* The stream's next words, at most FL_STREAM_WORDS. */
void fl_stream_read(EVP_CIPHER_CTX *stream, uint64_t *words, size_t count);

/* Sites are named by their places in the plan, whose SHA-256 is `context`. The first call is for
 * the mask that `site` shares with `peer`: the lower of the two adds it, and the other subtracts
 * it. */
void fl_masks_add_pair(struct fl_masks *masks, const struct fl_digest *secret,
		       const struct fl_digest *context, size_t site, size_t peer);
void fl_masks_add_own(struct fl_masks *masks, const struct fl_digest *seed,
		      const struct fl_digest *context, size_t site, bool is_subtracted);
/* Apply the next `count` words of every mask. Accepts NULL for no masks. */
void fl_masks_apply(const struct fl_masks *masks, uint64_t *words, size_t count);
void fl_masks_free(struct fl_masks *masks);
