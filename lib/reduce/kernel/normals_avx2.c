/* fl_normal_from_bits, four at a time. Each step rounds as its twin in base/maths.c does. */
#include "reduce/kernel/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <math.h>

#define BITS_OF_ONE 0x3ff0000000000000
#define LN2_HIGH 0x1.62e42feep-1
#define LN2_LOW 0x1.a39ef35793c76p-33
#define AT_ONCE 4 /* Vectors per step, so that the CPU overlaps their series. */
#define EACH(v) _Pragma("GCC unroll 4") for (size_t v = 0; (v) < AT_ONCE; (v)++)

FL_INLINE __m256d unit_from_bits(__m256i bits)
{
	return (__m256d)(_mm256_srli_epi64(bits, 12) | BITS_OF_ONE) - (1 - 0x1p-53);
}

/* Replace each x by its logarithm. x must be positive, below 1 and not subnormal. */
FL_INLINE void take_logs(__m256d x[AT_ONCE])
{
	const long long root_half = 0x3fe6a09e667f3bcd, large = 0x4330000000000000;
	__m256d k[AT_ONCE], f[AT_ONCE], s[AT_ONCE], series[AT_ONCE];

	EACH(v)
	{
		const __m256i moved = (__m256i)x[v] + (BITS_OF_ONE - root_half);

		k[v] = (__m256d)(_mm256_srli_epi64(moved, 52) | large) - (0x1p52 + 1023);
		f[v] = (__m256d)((moved & ((1LL << 52) - 1)) + root_half) - 1;
		s[v] = f[v] / (2 + f[v]);
		series[v] = _mm256_setzero_pd();
	}
#pragma GCC unroll 10
	for (int odd = 21; odd >= 3; odd -= 2)
		EACH(v) series[v] = (series[v] + 2.0 / odd) * (s[v] * s[v]);
	EACH(v) x[v] = k[v] * LN2_HIGH + (f[v] - (s[v] * (f[v] - series[v]) - k[v] * LN2_LOW));
}

FL_INLINE void take_cosines(__m256d turns[AT_ONCE])
{
	__m256d x[AT_ONCE], series[AT_ONCE];

	EACH(v)
	{
		const __m256d part = turns[v] - _mm256_floor_pd(turns[v] + 0.5);

		x[v] = 2 * M_PI * (0.25 - _mm256_andnot_pd(_mm256_set1_pd(-0.0), part));
		series[v] = _mm256_set1_pd(1);
	}
#pragma GCC unroll 11
	for (int even = 22; even >= 2; even -= 2)
		EACH(v) series[v] = 1 - series[v] * (x[v] * x[v] * (1.0 / (even * (even + 1))));
	EACH(v) turns[v] = x[v] * series[v];
}

static void add_sixteen(double *values, const uint64_t *bits, double sigma)
{
	__m256d radii[AT_ONCE], angles[AT_ONCE];

	EACH(v)
	{ /* Unpacking swaps the two middle lanes. */
		const __m256i a = _mm256_loadu_si256((const void *)(bits + 8 * v));
		const __m256i b = _mm256_loadu_si256((const void *)(bits + 8 * v + 4));

		radii[v] = unit_from_bits(_mm256_unpacklo_epi64(a, b));
		angles[v] = unit_from_bits(_mm256_unpackhi_epi64(a, b));
	}
	take_logs(radii);
	take_cosines(angles);
	EACH(v)
	{
		const __m256d normals = _mm256_sqrt_pd(-2 * radii[v]) * angles[v];

		_mm256_storeu_pd(values + 4 * v,
				 _mm256_loadu_pd(values + 4 * v) +
					 sigma * _mm256_permute4x64_pd(normals, 0xd8));
	}
}

void fl_avx2_add_normals(double *values, const uint64_t *bits, double sigma, size_t count)
{
	size_t i = 0;

	for (; i + 4 * AT_ONCE <= count; i += 4 * AT_ONCE)
		add_sixteen(values + i, bits + 2 * i, sigma);
	fl_portable_kernels.add_normals(values + i, bits + 2 * i, sigma, count - i);
}
#endif
