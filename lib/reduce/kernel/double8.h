/* Eight elements of any float type, to and from doubles. For the x86-64 kernels only. */
#pragma once
#include <immintrin.h>

#include "base/memory.h"
#include "reduce/kernel/kernels.h"

struct double8 {
	__m256d low, high;
};

FL_INLINE __m128i load_16_bytes(const void *bytes)
{
	return _mm_loadu_si128(bytes);
}

/* An E4M3 is an F16 with one exponent bit fewer, and so a bias that is 8 less. */
FL_INLINE __m256 widen_e4m3(__m128i in_high_bytes)
{
	const __m128i halves =
		_mm_and_si128(_mm_srai_epi16(in_high_bytes, 1), _mm_set1_epi16(~0x4000));
	const __m128i all_ones = _mm_set1_epi16(0x3f80);
	const __m128i is_nan = _mm_cmpeq_epi16(_mm_and_si128(halves, all_ones), all_ones);

	return _mm256_cvtph_ps(_mm_or_si128(halves, is_nan)) * 256.0F;
}

FL_INLINE __m256 load_small(const char *row, enum fl_dtype dtype, size_t i)
{
	if (dtype == FL_F16)
		return _mm256_cvtph_ps(load_16_bytes(row + 2 * i));

	const __m128i bytes = _mm_unpacklo_epi8(_mm_setzero_si128(), _mm_loadu_si64(row + i));

	return dtype == FL_F8_E5M2 ? _mm256_cvtph_ps(bytes) : widen_e4m3(bytes);
}

FL_INLINE struct double8 widen_singles(__m128i low, __m128i high)
{
	return (struct double8){ _mm256_cvtps_pd((__m128)low), _mm256_cvtps_pd((__m128)high) };
}

FL_INLINE struct double8 load(const char *row, enum fl_dtype dtype, size_t i)
{
	if (dtype == FL_F64)
		return (struct double8){ (__m256d)_mm256_loadu_si256((const void *)(row + 8 * i)),
					 (__m256d)_mm256_loadu_si256(
						 (const void *)(row + 8 * i + 32)) };
	if (dtype == FL_F32)
		return widen_singles(load_16_bytes(row + 4 * i), load_16_bytes(row + 4 * i + 16));
	if (dtype == FL_BF16) {
		const __m128i halves = load_16_bytes(row + 2 * i), zero = _mm_setzero_si128();

		return widen_singles(_mm_unpacklo_epi16(zero, halves),
				     _mm_unpackhi_epi16(zero, halves));
	}

	const __m256i singles = (__m256i)load_small(row, dtype, i);

	return widen_singles(_mm256_castsi256_si128(singles), _mm256_extracti128_si256(singles, 1));
}

/* Cut to 13 bits of fraction, the last of them set if anything was cut. Rounding that to a
 * 16-bit type gives what rounding the whole value would. */
FL_INLINE __m128 round_to_odd(__m256d values)
{
	const __m256i bits = (__m256i)values, cut = _mm256_set1_epi64x((1LL << 39) - 1);

	return _mm256_cvtpd_ps((__m256d)((bits | ((bits & cut) + cut)) & ~cut));
}

FL_INLINE __m128i narrow_to_half(struct double8 values, enum fl_dtype dtype)
{
	const __m256 singles = _mm256_set_m128(round_to_odd(values.high), round_to_odd(values.low));

	if (dtype == FL_F16)
		return _mm256_cvtps_ph(singles, _MM_FROUND_TO_NEAREST_INT);

	const __m256i odd = _mm256_srli_epi32((__m256i)singles, 16) & _mm256_set1_epi32(1);
	const __m256i half_place = _mm256_add_epi32(odd, _mm256_set1_epi32(0x7fff));
	const __m256i codes = _mm256_srli_epi32(_mm256_add_epi32((__m256i)singles, half_place), 16);

	return _mm_packus_epi32(_mm256_castsi256_si128(codes), _mm256_extracti128_si256(codes, 1));
}

FL_INLINE void store(void *to, enum fl_dtype dtype, size_t i, struct double8 values)
{
	char *row = to;

	if (dtype == FL_F64) {
		_mm256_storeu_si256((void *)(row + 8 * i), (__m256i)values.low);
		_mm256_storeu_si256((void *)(row + 8 * i + 32), (__m256i)values.high);
	} else if (dtype == FL_F32) {
		_mm_storeu_si128((void *)(row + 4 * i), (__m128i)_mm256_cvtpd_ps(values.low));
		_mm_storeu_si128((void *)(row + 4 * i + 16), (__m128i)_mm256_cvtpd_ps(values.high));
	} else if (dtype == FL_F16 || dtype == FL_BF16) {
		_mm_storeu_si128((void *)(row + 2 * i), narrow_to_half(values, dtype));
	} else {
		double wide[8];

		_mm256_storeu_pd(wide, values.low);
		_mm256_storeu_pd(wide + 4, values.high);
		fl_portable_kernels.narrow(row + i, wide, dtype, 8);
	}
}

FL_INLINE __m256i beyond(__m256d values, __m256d limit)
{
	return (__m256i)_mm256_cmp_pd(_mm256_andnot_pd(_mm256_set1_pd(-0.0), values), limit,
				      _CMP_NLE_UQ);
}

FL_INLINE struct double8 add_weighted(struct double8 sum, double weight, struct double8 term)
{
	return (struct double8){ sum.low + weight * term.low, sum.high + weight * term.high };
}

FL_INLINE struct double8 add_squared_gap(struct double8 sum, struct double8 a, struct double8 b)
{
	const __m256d low = a.low - b.low, high = a.high - b.high;

	return (struct double8){ sum.low + low * low, sum.high + high * high };
}

FL_INLINE double sum_by_halves(struct double8 values)
{
	const __m256d four = values.low + values.high;
	const __m128d two = _mm256_castpd256_pd128(four) + _mm256_extractf128_pd(four, 1);

	return two[0] + two[1];
}

/* Run `call` on n rows, four at a time. FIRST is a group's start, and SOME its constant size. */
#define FL_GROUP_OF(some, call)           \
	case some: {                      \
		const size_t SOME = some; \
		call;                     \
	} break
#define FL_BY_FOURS(n, call)                            \
	for (size_t FIRST = 0; FIRST < (n); FIRST += 4) \
		switch (FL_MIN((n)-FIRST, 4)) {         \
			FL_GROUP_OF(1, call);           \
			FL_GROUP_OF(2, call);           \
			FL_GROUP_OF(3, call);           \
			FL_GROUP_OF(4, call);           \
		}
