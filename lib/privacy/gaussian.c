/* A draw from the discrete Laplace distribution with the scale sigma is accepted with the chance
 * exp(-(|y| - sigma)^2 / (2 sigma^2)), which leaves a discrete Gaussian. */
#include "privacy/gaussian.h"

#include <inttypes.h>
#include <stdio.h>

typedef unsigned __int128 u128;

struct source {
	EVP_CIPHER_CTX *stream;
	size_t left;
	uint64_t words[FL_STREAM_WORDS];
};

static uint64_t next_word(struct source *source)
{
	if (!source->left)
		fl_stream_read(source->stream, source->words, source->left = FL_STREAM_WORDS);
	return source->words[--source->left];
}

/* Uniform from 0 to bound - 1: draw as many bits as that takes, until they are under the bound. */
static u128 below(struct source *source, u128 bound)
{
	const uint64_t high = (uint64_t)((bound - 1) >> 64), low = (uint64_t)(bound - 1);
	u128 value = 0;

	if (high)
		do {
			value = (u128)(next_word(source) >> __builtin_clzll(high)) << 64;
			value |= next_word(source);
		} while (value >= bound);
	else if (low)
		do
			value = next_word(source) >> __builtin_clzll(low);
		while (value >= bound);
	return value;
}

/* True with the chance exp(-g), where g = numerator / denominator is at most 1. The chances g/1,
 * g/2 and so on are tossed until one fails, and it succeeds if that toss was odd-numbered. */
static bool bernoulli_exp_small(struct source *source, u128 numerator, u128 denominator)
{
	uint64_t toss = 1;

	while (below(source, denominator * toss) < numerator)
		toss++;
	return toss % 2;
}

/* The same for any g, as a product of such chances. */
static bool bernoulli_exp(struct source *source, u128 numerator, u128 denominator)
{
	for (; numerator > denominator; numerator -= denominator)
		if (!bernoulli_exp_small(source, 1, 1))
			return false;
	return bernoulli_exp_small(source, numerator, denominator);
}

/* The result is in two's complement. */
static uint64_t draw(struct source *source, uint64_t sigma)
{
	for (;;) {
		uint64_t size = (uint64_t)below(source, sigma);

		if (!bernoulli_exp(source, size, sigma))
			continue;
		while (bernoulli_exp(source, 1, 1))
			size += sigma;

		const bool is_negative = next_word(source) & 1;
		const u128 distance = size > sigma ? size - sigma : sigma - size;

		if ((size || !is_negative) &&
		    bernoulli_exp(source, distance * distance, 2 * (u128)sigma * sigma))
			return is_negative ? -size : size;
	}
}

void fl_add_gaussian(uint64_t *words, size_t count, uint64_t sigma, const struct fl_digest *key,
		     uint64_t block)
{
	static const struct fl_digest no_salt;
	char purpose[48];

	snprintf(purpose, sizeof(purpose), "flpipe noise of block %" PRIu64, block);

	struct source source = { fl_stream_new(key, &no_salt, purpose) };

	for (size_t i = 0; i < count; i++)
		words[i] += draw(&source, sigma);
	EVP_CIPHER_CTX_free(source.stream);
}
