/* The AVX2 forms of the two halves of a random rotation. */
#include "reduce/kernel/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

void fl_avx2_apply_signs(double *values, const uint64_t *bits, double factor, size_t count)
{
	const __m256i to_top = _mm256_set_epi64x(60, 61, 62, 63);
	const __m256i sign = (__m256i)_mm256_set1_pd(-0.0), plain = (__m256i)_mm256_set1_pd(factor);

	for (size_t word = 0; word < count / 64; word++) {
		__m256i left = _mm256_set1_epi64x((long long)bits[word]);

		for (size_t i = 0; i < 64; i += 4, values += 4, left = _mm256_srli_epi64(left, 4))
			_mm256_storeu_pd(
				values, _mm256_loadu_pd(values) *
						(__m256d)(plain ^ (_mm256_sllv_epi64(left, to_top) &
								   sign)));
	}
}

/* The strides 1 and 2, which lie within a vector. b + -a is b - a to the bit. */
FL_INLINE __m256d transform_within(__m256d v)
{
	v = _mm256_permute_pd(v, 5) + _mm256_xor_pd(v, _mm256_set_pd(-0.0, 0, -0.0, 0));
	return _mm256_permute2f128_pd(v, v, 1) + _mm256_xor_pd(v, _mm256_set_pd(-0.0, -0.0, 0, 0));
}

/* Take `n` vectors that lie `stride` apart through log2(n) strides, while they are in registers. */
FL_INLINE void transform_across(double *values, size_t count, size_t stride, size_t n)
{
	for (double *group = values; group < values + count; group += n * stride)
		for (double *at = group; at < group + stride; at += 4) {
			__m256d v[8];

#pragma GCC unroll 8
			for (size_t i = 0; i < n; i++) {
				v[i] = _mm256_loadu_pd(at + i * stride);
				if (stride == 4)
					v[i] = transform_within(v[i]);
			}
#pragma GCC unroll 3
			for (size_t gap = 1; gap < n; gap *= 2)
#pragma GCC unroll 8
				for (size_t i = 0; i < n; i++)
					if (!(i & gap)) {
						const __m256d a = v[i], b = v[i + gap];

						v[i] = a + b;
						v[i + gap] = a - b;
					}
#pragma GCC unroll 8
			for (size_t i = 0; i < n; i++)
				_mm256_storeu_pd(at + i * stride, v[i]);
		}
}

void fl_avx2_hadamard(double *values, size_t count)
{
	size_t stride = 32;

	transform_across(values, count, 4, 8);
	if (count >= 256) {
		transform_across(values, count, 32, 8);
		stride = 256;
	}
	for (; 4 * stride <= count; stride *= 4)
		transform_across(values, count, stride, 4);
	if (stride < count)
		transform_across(values, count, stride, 2);
}
#endif
