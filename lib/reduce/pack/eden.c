#include "reduce/pack/eden.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "reduce/kernel/kernels.h"

#define UNIT 10000 /* A standard deviation, on the scale of the levels. */

/* The Lloyd-Max levels of a normal distribution, by bits. As whole numbers they rotate exactly. */
static const double levels[][8] = {
	[1] = { 7979 },
	[2] = { 4528, 15104 },
	[4] = { 1284, 3880, 6568, 9423, 12562, 16180, 20690, 27326 },
};

struct signs {
	uint64_t first[FL_EDEN_BLOCK / 64], second[FL_EDEN_BLOCK / 64];
};

size_t fl_eden_block_size(uint64_t left)
{
	if (left < FL_EDEN_LEAST)
		return 0;
	return (size_t)1 << (63 - __builtin_clzll(FL_MIN(left, FL_EDEN_BLOCK)));
}

static void draw_signs(struct signs *signs, size_t count, struct fl_random random)
{
	for (size_t i = 0; i < count / 64; i++)
		signs->first[i] = fl_random_next(&random);
	for (size_t i = 0; i < count / 64; i++)
		signs->second[i] = fl_random_next(&random);
}

/* Returns the sum of each value times its level. */
FL_INLINE double write_codes(unsigned char *codes, const double *values, size_t count,
			     unsigned bits, double stretch)
{
	const double *level = levels[bits];
	const unsigned sign = 1U << (bits - 1);
	double product = 0;

	for (size_t i = 0; i < count; codes++) {
		unsigned byte = 0;

#pragma GCC unroll 8
		for (unsigned shift = 0; shift < 8; shift += bits, i++) {
			const double size = UNIT * fabs(values[i]) * stretch;
			unsigned index = 0;

#pragma GCC unroll 7
			for (unsigned k = 1; k < sign; k++)
				index += size >= (level[k - 1] + level[k]) / 2;
			product += fabs(values[i]) * level[index];
			byte |= ((values[i] < 0) * sign | index) << shift;
		}
		*codes = (unsigned char)byte;
	}
	return product;
}

/* One pass of signs and a transform would leave a sparse block biased, so there are two. */
bool fl_eden_encode(unsigned char *bytes, double *values, size_t count, unsigned bits,
		    struct fl_random random)
{
	const struct fl_kernels *kernels = fl_kernels();
	unsigned char *codes = bytes + sizeof(float);
	struct signs signs;
	double squares = 0;

	draw_signs(&signs, count, random);
	kernels->apply_signs(values, signs.first, 1, count);
	kernels->hadamard(values, count);
	kernels->apply_signs(values, signs.second, 1, count);
	kernels->hadamard(values, count);
	kernels->divide(values, count, (double)count);
	for (size_t i = 0; i < count; i++)
		squares += values[i] * values[i];

	const double stretch = squares > 0 ? sqrt((double)count / squares) : 0;
	const double product = bits == 4 ? write_codes(codes, values, count, 4, stretch) :
			       bits == 2 ? write_codes(codes, values, count, 2, stretch) :
					   write_codes(codes, values, count, 1, stretch);
	const double scale = squares == 0 ? 0 : squares / product;

	if (!(scale <= FLT_MAX))
		return false;
	memcpy(bytes, &(float){ (float)scale }, sizeof(float));
	return true;
}

FL_INLINE void read_codes(double *values, const unsigned char *codes, size_t count, unsigned bits)
{
	const unsigned sign = 1U << (bits - 1);
	double signed_levels[16];

	for (unsigned code = 0; code < 2 * sign; code++)
		signed_levels[code] = code & sign ? -levels[bits][code - sign] : levels[bits][code];
	for (size_t i = 0; i < count; codes++) {
		const unsigned byte = *codes;

#pragma GCC unroll 8
		for (unsigned shift = 0; shift < 8; shift += bits)
			values[i++] = signed_levels[byte >> shift & (2 * sign - 1)];
	}
}

void fl_eden_decode(double *values, const unsigned char *bytes, size_t count, unsigned bits,
		    struct fl_random random)
{
	const struct fl_kernels *kernels = fl_kernels();
	struct signs signs;
	float scale;

	memcpy(&scale, bytes, sizeof(scale));
	if (bits == 4)
		read_codes(values, bytes + sizeof(scale), count, 4);
	else if (bits == 2)
		read_codes(values, bytes + sizeof(scale), count, 2);
	else
		read_codes(values, bytes + sizeof(scale), count, 1);
	draw_signs(&signs, count, random);
	kernels->hadamard(values, count);
	kernels->apply_signs(values, signs.second, 1, count);
	kernels->hadamard(values, count);
	kernels->apply_signs(values, signs.first, (double)scale / (double)count, count);
}
