/* The kernels in plain C. The vector forms also call them for the ends of rows. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "reduce/kernel/network.h"
#include "reduce/kernel/planes.h"

#define RUN 64 /* Compilers vectorise loops of a constant length by themselves. */

static inline uint64_t bits_of(double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	return bits;
}

static inline double from_bits(uint64_t bits)
{
	double value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

static inline float single_from_bits(uint32_t bits)
{
	float value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

/* Move an F16's fields into a float, then multiply by 2^112 to correct the exponent's bias. */
static inline float half_from_bits(uint32_t bits)
{
	const uint32_t size = bits & 0x7fff, special = size >= 0x7c00 ? 0x7f800000 : 0;

	return single_from_bits((bits & 0x8000) << 16 | size << 13 | special) * 0x1p112F;
}

FL_INLINE double load(const unsigned char *row, enum fl_dtype dtype, size_t i)
{
	uint64_t wide;
	uint32_t single;
	uint16_t half;

	switch (dtype) {
	case FL_F64:
		memcpy(&wide, row + 8 * i, 8);
		return from_bits(wide);
	case FL_F32:
		memcpy(&single, row + 4 * i, 4);
		return single_from_bits(single);
	case FL_F16:
	case FL_BF16:
		memcpy(&half, row + 2 * i, 2);
		return dtype == FL_F16 ? half_from_bits(half) :
					 single_from_bits((uint32_t)half << 16);
	case FL_F8_E5M2:
		return half_from_bits((uint32_t)row[i] << 8);
	default: /* E4M3: an F16 with one exponent bit fewer, and so a bias that is 8 less. */
		single = (row[i] & 0x80U) << 8 | (row[i] & 0x7fU) << 7;
		return (row[i] & 0x7f) == 0x7f ? NAN : half_from_bits(single) * 256;
	}
}

FL_INLINE void widen_as(double *restrict values, const unsigned char *restrict row,
			enum fl_dtype dtype, size_t count)
{
	size_t done = 0;

	for (; count - done >= RUN; done += RUN)
		for (size_t i = 0; i < RUN; i++)
			values[done + i] = load(row, dtype, done + i);
	for (; done < count; done++)
		values[done] = load(row, dtype, done);
}

static void widen(double *values, const void *row, enum fl_dtype dtype, size_t count)
{
	FL_FOR_FLOAT_TYPE(dtype, widen_as(values, row, TYPE, count));
}

/* Adding a large power of two makes the adder round at the small type's last place, and leaves
 * the count of such places in the low bits. A carry out of the fraction lands in the exponent. */
FL_INLINE void narrow_small(char *row, const double *values, size_t count, size_t size,
			    int fraction_bits, int bias)
{
	const uint64_t least_exponent = (uint64_t)(1024 - bias);

	for (size_t i = 0; i < count; i++) {
		const double magnitude = fabs(values[i]);
		const uint64_t exponent = FL_MAX(bits_of(magnitude) >> 52, least_exponent);
		const uint64_t large = (exponent + 52 - (uint64_t)fraction_bits) << 52;
		const uint64_t places = bits_of(magnitude + from_bits(large)) - large;
		const uint64_t sign = bits_of(values[i]) >> 63 << (8 * size - 1);
		const uint64_t code =
			(((exponent - least_exponent) << fraction_bits) + places) | sign;

		memcpy(row + i * size, &code, size);
	}
}

static void narrow(void *row, const double *values, enum fl_dtype dtype, size_t count)
{
	if (dtype == FL_F64)
		memmove(row, values, count * sizeof(*values));
	else if (dtype == FL_F16)
		narrow_small(row, values, count, 2, 10, 15);
	else if (dtype == FL_BF16)
		narrow_small(row, values, count, 2, 7, 127);
	else if (dtype == FL_F8_E4M3)
		narrow_small(row, values, count, 1, 3, 7);
	else if (dtype == FL_F8_E5M2)
		narrow_small(row, values, count, 1, 2, 15);
	else
		for (size_t i = 0; i < count; i++)
			memcpy((char *)row + 4 * i, &(float){ (float)values[i] }, 4);
}

static bool fit(const double *values, size_t count, enum fl_dtype dtype)
{
	const double limit = fl_largest_finite(dtype);
	bool all = true;

	for (size_t i = 0; i < count; i++)
		all &= fabs(values[i]) <= limit;
	return all;
}

FL_INLINE void add_row_as(double *restrict sums, const unsigned char *restrict row, double weight,
			  enum fl_dtype dtype, size_t done, size_t count)
{
	for (; count - done >= RUN; done += RUN)
		for (size_t i = 0; i < RUN; i++)
			sums[done + i] += weight * load(row, dtype, done + i);
	for (; done < count; done++)
		sums[done] += weight * load(row, dtype, done);
}

static void add_rows(double *sums, const void *const *rows, const double *weights, size_t n,
		     enum fl_dtype dtype, size_t first, size_t count)
{
	for (size_t r = 0; r < n; r++)
		FL_FOR_FLOAT_TYPE(dtype, add_row_as(sums, rows[r], weights[r], TYPE, first, count));
}

static void divide(double *values, size_t count, double divisor)
{
	for (size_t i = 0; i < count; i++)
		values[i] /= divisor;
}

static void draw_towards(double *values, const double *origin, double factor, size_t count)
{
	for (size_t i = 0; i < count; i++)
		values[i] = origin[i] + factor * (values[i] - origin[i]);
}

static void add_distances(double *totals, const double *row, const double *others, size_t stride,
			  size_t n, size_t count)
{
	for (size_t r = 0; r < n; r++, others += stride) {
		double lanes[FL_LANES] = { 0 };

		for (size_t i = 0; i < count; i += FL_LANES)
#pragma GCC unroll 8
			for (size_t lane = 0; lane < FL_LANES; lane++) {
				const double gap = row[i + lane] - others[i + lane];

				lanes[lane] += gap * gap;
			}
		for (size_t lane = 0; lane < 4; lane++)
			lanes[lane] += lanes[lane + 4];
		totals[r] += (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
	}
}

static void add_normals(double *values, const uint64_t *bits, double sigma, size_t count)
{
	for (size_t i = 0; i < count; i++)
		values[i] += sigma * fl_normal_from_bits(bits[2 * i], bits[2 * i + 1]);
}

static void adapt(double *steps, const double *first, const double *second, double rate, double tau,
		  size_t count)
{
	for (size_t i = 0; i < count; i++)
		steps[i] = rate * first[i] / (sqrt(second[i]) + tau);
}

/* Returns the sign bits of the elements that are not finite. */
FL_INLINE uint64_t flip_word(char *to, const char *from, size_t size, struct fl_key_masks masks)
{
	uint64_t word = 0;

	memcpy(&word, from, size);

	const uint64_t signs = word & masks.float_signs;
	const uint64_t flipped = word ^ (signs - (signs >> masks.top_bit)) ^ masks.unsigned_tops;

	memcpy(to, &flipped, size);
	return ((word ^ signs) + masks.headroom) & masks.float_signs;
}

static bool flip(void *to, const void *from, size_t size, const struct fl_key_masks *masks)
{
	const struct fl_key_masks copy = *masks;
	const size_t whole = size - size % 8;
	uint64_t bad = 0;

	for (size_t i = 0; i < whole; i += 8)
		bad |= flip_word((char *)to + i, (const char *)from + i, 8, copy);
	if (whole < size)
		bad |= flip_word((char *)to + whole, (const char *)from + whole, size - whole,
				 copy);
	return !bad;
}

#define EXCHANGE_VECTOR(type, low, high)                              \
	do {                                                          \
		type a[FL_VECTOR / sizeof(type)], b[FL_COUNT(a)];     \
		type least[FL_COUNT(a)], most[FL_COUNT(a)];           \
		memcpy(a, low, FL_VECTOR);                            \
		memcpy(b, high, FL_VECTOR);                           \
		for (size_t lane = 0; lane < FL_COUNT(a); lane++) {   \
			least[lane] = (type)FL_MIN(a[lane], b[lane]); \
			most[lane] = (type)FL_MAX(a[lane], b[lane]);  \
		}                                                     \
		memcpy(low, least, FL_VECTOR);                        \
		memcpy(high, most, FL_VECTOR);                        \
	} while (0)

static void exchange(void *low, void *high, size_t size, size_t key_size)
{
	for (char *x = low, *y = high; size; size -= FL_VECTOR, x += FL_VECTOR, y += FL_VECTOR)
		if (key_size == 4)
			EXCHANGE_VECTOR(int32_t, x, y);
		else if (key_size == 2)
			EXCHANGE_VECTOR(int16_t, x, y);
		else if (key_size == 8)
			EXCHANGE_VECTOR(int64_t, x, y);
		else
			EXCHANGE_VECTOR(int8_t, x, y);
}

static void sort(char *cells, size_t stride, size_t n, size_t size, size_t key_size)
{
	fl_sort_with(exchange, cells, stride, n, size, key_size);
}

static void apply_signs(double *values, const uint64_t *bits, double factor, size_t count)
{
	for (size_t i = 0; i < count; i++)
		values[i] *= from_bits(bits_of(factor) ^ bits[i / 64] >> i % 64 << 63);
}

static void hadamard(double *values, size_t count)
{
	for (size_t stride = 1; stride < count; stride *= 2)
		for (double *low = values; low < values + count; low += 2 * stride)
			for (size_t i = 0; i < stride; i++) {
				const double a = low[i], b = low[i + stride];

				low[i] = a + b;
				low[i + stride] = a - b;
			}
}

const struct fl_kernels fl_portable_kernels = {
	.widen = widen,
	.narrow = narrow,
	.fit = fit,
	.add_rows = add_rows,
	.divide = divide,
	.draw_towards = draw_towards,
	.add_distances = add_distances,
	.add_normals = add_normals,
	.adapt = adapt,
	.flip = flip,
	.exchange = exchange,
	.sort = sort,
	.split_planes = split_planes,
	.join_planes = join_planes,
	.apply_signs = apply_signs,
	.hadamard = hadamard,
};
