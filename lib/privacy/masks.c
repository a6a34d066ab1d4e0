#include "privacy/masks.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

#define PURPOSE_SIZE 80

EVP_CIPHER_CTX *fl_stream_new(const struct fl_digest *secret, const struct fl_digest *salt,
			      const char *purpose)
{
	static const unsigned char counter[16];
	struct fl_digest key = fl_derive_key(secret, salt, purpose);
	EVP_CIPHER_CTX *stream = EVP_CIPHER_CTX_new();

	fl_must(stream && EVP_EncryptInit_ex(stream, EVP_aes_256_ctr(), NULL, key.bytes, counter));
	OPENSSL_cleanse(&key, sizeof(key));
	return stream;
}

void fl_stream_read(EVP_CIPHER_CTX *stream, uint64_t *words, size_t count)
{
	static const unsigned char zeros[FL_STREAM_WORDS * sizeof(*words)];
	int size = (int)(count * sizeof(*words));

	fl_must(EVP_EncryptUpdate(stream, (unsigned char *)words, &size, zeros, size));
}

static void add(struct fl_masks *masks, EVP_CIPHER_CTX *stream, bool is_subtracted)
{
	masks->items =
		fl_grow(masks->items, &masks->capacity, masks->count + 1, sizeof(*masks->items));
	masks->items[masks->count++] = (struct fl_mask){ stream, is_subtracted };
}

void fl_masks_add_pair(struct fl_masks *masks, const struct fl_digest *secret,
		       const struct fl_digest *context, size_t site, size_t peer)
{
	char purpose[PURPOSE_SIZE];

	snprintf(purpose, sizeof(purpose), "flpipe mask of %zu and %zu", FL_MIN(site, peer),
		 FL_MAX(site, peer));
	add(masks, fl_stream_new(secret, context, purpose), site > peer);
}

void fl_masks_add_own(struct fl_masks *masks, const struct fl_digest *seed,
		      const struct fl_digest *context, size_t site, bool is_subtracted)
{
	char purpose[PURPOSE_SIZE];

	snprintf(purpose, sizeof(purpose), "flpipe mask of %zu alone", site);
	add(masks, fl_stream_new(seed, context, purpose), is_subtracted);
}

static void apply_one(const struct fl_mask *mask, uint64_t *words, size_t count)
{
	uint64_t stream[FL_STREAM_WORDS];

	fl_stream_read(mask->stream, stream, count);
	if (mask->is_subtracted)
		for (size_t i = 0; i < count; i++)
			words[i] -= stream[i];
	else
		for (size_t i = 0; i < count; i++)
			words[i] += stream[i];
}

/* All masks go over a short stretch of words while that is in the first-level cache. */
void fl_masks_apply(const struct fl_masks *masks, uint64_t *words, size_t count)
{
	for (size_t first = 0; masks && first < count; first += FL_STREAM_WORDS)
		for (size_t i = 0; i < masks->count; i++)
			apply_one(&masks->items[i], words + first,
				  FL_MIN(count - first, FL_STREAM_WORDS));
}

void fl_masks_free(struct fl_masks *masks)
{
	while (masks->count)
		EVP_CIPHER_CTX_free(masks->items[--masks->count].stream);
	free(masks->items);
}
