#include "base/random.h"

#include <math.h>

#include "base/maths.h"

struct fl_random fl_random_stream(uint64_t seed, uint64_t stream)
{
	struct fl_random random = { seed };

	random.state = fl_random_next(&random) ^ stream;
	random.state = fl_random_next(&random);
	return random;
}

uint64_t fl_random_below(struct fl_random *random, uint64_t bound)
{
	const uint64_t surplus = -bound % bound;
	uint64_t bits;

	do
		bits = fl_random_next(random);
	while (bits < surplus);
	return bits % bound;
}

double fl_normal_from_bits(uint64_t radius, uint64_t angle)
{
	return sqrt(-2 * fl_log(fl_unit_from_bits(radius))) *
	       fl_cos_turns(fl_unit_from_bits(angle));
}
