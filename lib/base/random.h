/* Seeded random streams (SplitMix64), the same on every machine. Not for secrets. */
#pragma once
#include <stdint.h>

struct fl_random {
	uint64_t state;
};

/* One of a seed's independent streams, such as that of a round or of a block. */
struct fl_random fl_random_stream(uint64_t seed, uint64_t stream);

static inline uint64_t fl_random_next(struct fl_random *random)
{
	uint64_t x = random->state += 0x9e3779b97f4a7c15;

	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
	x = (x ^ x >> 27) * 0x94d049bb133111eb;
	return x ^ x >> 31;
}

/* Random bits as a uniform number strictly between 0 and 1. */
static inline double fl_unit_from_bits(uint64_t bits)
{
	return ((double)(int64_t)(bits >> 12) + 0.5) * 0x1p-52;
}

static inline double fl_random_unit(struct fl_random *random)
{
	return fl_unit_from_bits(fl_random_next(random));
}

/* Uniform from 0 to bound - 1, without bias. */
uint64_t fl_random_below(struct fl_random *random, uint64_t bound);
/* A standard normal number from two words of random bits (Box and Muller). */
double fl_normal_from_bits(uint64_t radius, uint64_t angle);
