/* AVX-512 forms of the kernels that arithmetic, not memory, limits. AVX2 takes odd lengths. */
#include "reduce/kernel/kernels.h"

#ifdef __x86_64__
#include "reduce/kernel/double8.h"
#include "reduce/kernel/network.h"

#define VECTORS 4 /* Vectors per step, so that the CPU has independent sums to overlap. */

FL_INLINE __m512d load_wide(const char *row, enum fl_dtype dtype, size_t i)
{
	if (dtype == FL_F64)
		return _mm512_loadu_pd(row + 8 * i);
	if (dtype == FL_F32)
		return _mm512_cvtps_pd((__m256)_mm256_loadu_si256((const void *)(row + 4 * i)));
	if (dtype == FL_BF16)
		return _mm512_cvtps_pd((__m256)_mm256_slli_epi32(
			_mm256_cvtepu16_epi32(load_16_bytes(row + 2 * i)), 16));
	return _mm512_cvtps_pd(load_small(row, dtype, i));
}

FL_INLINE struct double8 halves_of(__m512d values)
{
	return (struct double8){ _mm512_castpd512_pd256(values),
				 _mm512_extractf64x4_pd(values, 1) };
}

FL_INLINE void store_wide(char *row, enum fl_dtype dtype, size_t i, __m512d values)
{
	if (dtype == FL_F32)
		_mm256_storeu_si256((void *)(row + 4 * i), (__m256i)_mm512_cvtpd_ps(values));
	else
		store(row, dtype, i, halves_of(values));
}

FL_INLINE size_t quick_mean_as(void *out, const void *const *rows, const double *weights, size_t n,
			       enum fl_dtype dtype, size_t count, double divisor)
{
	const __m512d limit = _mm512_set1_pd(fl_largest_finite(dtype)),
		      nothing = _mm512_set1_pd(-0.0);
	size_t i = 0;

	for (; i + 8 * VECTORS <= count; i += 8 * VECTORS) {
		__m512d sums[VECTORS] = { nothing, nothing, nothing, nothing };
		unsigned bad = 0;

		for (size_t r = 0; r < n; r++) {
#pragma GCC unroll 4
			for (size_t v = 0; v < VECTORS; v++)
				sums[v] += weights[r] * load_wide(rows[r], dtype, i + 8 * v);
		}
#pragma GCC unroll 4
		for (size_t v = 0; v < VECTORS; v++) {
			if (divisor != 1)
				sums[v] /= divisor;
			bad |= _mm512_cmp_pd_mask(_mm512_abs_pd(sums[v]), limit, _CMP_NLE_UQ);
		}
		if (bad)
			break;
#pragma GCC unroll 4
		for (size_t v = 0; v < VECTORS; v++)
			store_wide(out, dtype, i + 8 * v, sums[v]);
	}
	return i;
}

static size_t quick_mean(void *out, const void *const *rows, const double *weights, size_t n,
			 enum fl_dtype dtype, size_t count, double divisor)
{
	FL_FOR_FLOAT_TYPE(dtype, return quick_mean_as(out, rows, weights, n, TYPE, count, divisor));
}

FL_INLINE void widen_as(double *values, const char *row, enum fl_dtype dtype, size_t count)
{
#pragma GCC unroll 4
	for (size_t i = 0; i < count; i += 8)
		_mm512_storeu_pd(values + i, load_wide(row, dtype, i));
}

static void widen(double *values, const void *row, enum fl_dtype dtype, size_t count)
{
	if (count % 8)
		fl_avx2_kernels.widen(values, row, dtype, count);
	else
		FL_FOR_FLOAT_TYPE(dtype, widen_as(values, row, TYPE, count));
}

FL_INLINE void add_distances_to(double *totals, const double *row, const double *others,
				size_t stride, size_t n, size_t count)
{
	__m512d lanes[VECTORS] = { 0 };

	for (size_t i = 0; i < count; i += FL_LANES) {
#pragma GCC unroll 4
		for (size_t r = 0; r < n; r++) {
			const __m512d gap =
				_mm512_loadu_pd(row + i) - _mm512_loadu_pd(others + r * stride + i);

			lanes[r] += gap * gap;
		}
	}
#pragma GCC unroll 4
	for (size_t r = 0; r < n; r++)
		totals[r] += sum_by_halves(halves_of(lanes[r]));
}

static void add_distances(double *totals, const double *row, const double *others, size_t stride,
			  size_t n, size_t count)
{
	FL_BY_FOURS(n, add_distances_to(totals + FIRST, row, others + FIRST * stride, stride, SOME,
					count));
}

/* sum_by_halves of four vectors at once. */
FL_INLINE __m256d sums_by_halves(const __m512d v[4])
{
	const __m512d ab =
		_mm512_shuffle_f64x2(v[0], v[1], 0x44) + _mm512_shuffle_f64x2(v[0], v[1], 0xee);
	const __m512d cd =
		_mm512_shuffle_f64x2(v[2], v[3], 0x44) + _mm512_shuffle_f64x2(v[2], v[3], 0xee);
	const __m512d pairs =
		_mm512_shuffle_f64x2(ab, cd, 0x88) + _mm512_shuffle_f64x2(ab, cd, 0xdd);
	const struct double8 parted =
		halves_of(_mm512_permutexvar_pd(_mm512_set_epi64(7, 5, 3, 1, 6, 4, 2, 0), pairs));

	return parted.low + parted.high;
}

/* Half of the differences are computed as a x 1 - b, which rounds the same. On a CPU with separate
 * adders and multipliers, that moves work to the less busy units. */
static void add_distance_square(double *const totals[4], const double *rows, const double *others,
				size_t stride, size_t count)
{
	const __m512d one = _mm512_set1_pd(1);
	__m512d lanes[4][4] = { 0 };

	for (size_t i = 0; i < count; i += FL_LANES) {
#pragma GCC unroll 16
		for (size_t pair = 0; pair < 16; pair++) {
			const __m512d a = _mm512_loadu_pd(rows + pair / 4 * stride + i);
			const __m512d b = _mm512_loadu_pd(others + pair % 4 * stride + i);
			__m512d gap = a - b;

			if (pair % 2)
				gap = _mm512_fmsub_pd(a, one, b);
			lanes[pair / 4][pair % 4] += gap * gap;
		}
	}
#pragma GCC unroll 4
	for (size_t r = 0; r < 4; r++)
		_mm256_storeu_pd(totals[r], _mm256_loadu_pd(totals[r]) + sums_by_halves(lanes[r]));
}

static bool flip(void *to, const void *from, size_t size, const struct fl_key_masks *masks)
{
	if (size % FL_VECTOR)
		return fl_avx2_kernels.flip(to, from, size, masks);

	const __m512i signs = _mm512_set1_epi64((long long)masks->float_signs);
	const __m512i tops = _mm512_set1_epi64((long long)masks->unsigned_tops);
	const __m512i headroom = _mm512_set1_epi64((long long)masks->headroom);
	const __m512i top_bit = _mm512_set1_epi64(masks->top_bit);
	__m512i bad = _mm512_setzero_si512();

#pragma GCC unroll 2
	for (size_t i = 0; i < size; i += FL_VECTOR) {
		const __m512i words = _mm512_loadu_si512((const char *)from + i),
			      set = words & signs;

		_mm512_storeu_si512((char *)to + i,
				    words ^ tops ^
					    _mm512_sub_epi64(set, _mm512_srlv_epi64(set, top_bit)));
		bad |= _mm512_add_epi64(words ^ set, headroom);
	}
	return !_mm512_test_epi64_mask(bad, signs);
}

#define EXCHANGE(lanes, low, high, size)                                           \
	_Pragma("GCC unroll 4") for (size_t i = 0; i < (size); i += FL_VECTOR)     \
	{                                                                          \
		const __m512i a = _mm512_loadu_si512((char *)(low) + i);           \
		const __m512i b = _mm512_loadu_si512((char *)(high) + i);          \
		_mm512_storeu_si512((char *)(low) + i, _mm512_min_##lanes(a, b));  \
		_mm512_storeu_si512((char *)(high) + i, _mm512_max_##lanes(a, b)); \
	}

FL_INLINE void exchange(void *low, void *high, size_t size, size_t key_size)
{
	if (key_size == 4) {
		EXCHANGE(epi32, low, high, size);
	} else if (key_size == 2) {
		EXCHANGE(epi16, low, high, size);
	} else if (key_size == 8) {
		EXCHANGE(epi64, low, high, size);
	} else {
		EXCHANGE(epi8, low, high, size);
	}
}

static void sort(char *cells, size_t stride, size_t n, size_t size, size_t key_size)
{
	fl_sort_with(exchange, cells, stride, n, size, key_size);
}

void fl_upgrade_to_avx512(struct fl_kernels *kernels)
{
	kernels->quick_mean = quick_mean;
	kernels->widen = widen;
	kernels->add_distances = add_distances;
	kernels->add_distance_square = add_distance_square;
	kernels->flip = flip;
	kernels->exchange = exchange;
	kernels->sort = sort;
}
#endif
