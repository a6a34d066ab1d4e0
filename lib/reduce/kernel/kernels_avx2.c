/* The AVX2 kernels. They handle whole vectors, and leave the rest of a row to the portable code. */
#include "reduce/kernel/kernels.h"

#ifdef __x86_64__
#include "reduce/kernel/double8.h"
#include "reduce/kernel/network.h"
#include "reduce/kernel/planes.h"

#define PORTABLE fl_portable_kernels

FL_INLINE void convert(void *to, enum fl_dtype to_dtype, const void *from, enum fl_dtype from_dtype,
		       size_t count)
{
	for (size_t i = 0; i < count; i += 8)
		store(to, to_dtype, i, load(from, from_dtype, i));
}

static void widen(double *values, const void *row, enum fl_dtype dtype, size_t count)
{
	const size_t whole = count - count % 8;

	FL_FOR_FLOAT_TYPE(dtype, convert(values, FL_F64, row, TYPE, whole));
	if (whole < count)
		PORTABLE.widen(values + whole, (const char *)row + whole * fl_dtype_size(dtype),
			       dtype, count - whole);
}

static void narrow(void *row, const double *values, enum fl_dtype dtype, size_t count)
{
	const size_t whole = count - count % 8;

	FL_FOR_FLOAT_TYPE(dtype, convert(row, TYPE, values, FL_F64, whole));
	if (whole < count)
		PORTABLE.narrow((char *)row + whole * fl_dtype_size(dtype), values + whole, dtype,
				count - whole);
}

static bool fit(const double *values, size_t count, enum fl_dtype dtype)
{
	const __m256d limit = _mm256_set1_pd(fl_largest_finite(dtype));
	__m256i bad = _mm256_setzero_si256();
	size_t i = 0;

	for (; i + 8 <= count; i += 8)
		bad |= beyond(_mm256_loadu_pd(values + i), limit) |
		       beyond(_mm256_loadu_pd(values + i + 4), limit);
	return _mm256_testz_si256(bad, bad) && PORTABLE.fit(values + i, count - i, dtype);
}

FL_INLINE void add_rows_as(double *sums, const void *const *rows, const double *weights, size_t n,
			   enum fl_dtype dtype, size_t first, size_t count)
{
	for (size_t i = first; i < count; i += 16) {
		struct double8 a = load((char *)sums, FL_F64, i),
			       b = load((char *)sums, FL_F64, i + 8);

		for (size_t r = 0; r < n; r++) {
			a = add_weighted(a, weights[r], load(rows[r], dtype, i));
			b = add_weighted(b, weights[r], load(rows[r], dtype, i + 8));
		}
		store(sums, FL_F64, i, a);
		store(sums, FL_F64, i + 8, b);
	}
}

static void add_rows(double *sums, const void *const *rows, const double *weights, size_t n,
		     enum fl_dtype dtype, size_t first, size_t count)
{
	const size_t whole = count - (count - first) % 16;

	FL_FOR_FLOAT_TYPE(dtype, add_rows_as(sums, rows, weights, n, TYPE, first, whole));
	if (whole < count)
		PORTABLE.add_rows(sums, rows, weights, n, dtype, whole, count);
}

FL_INLINE size_t quick_mean_as(void *out, const void *const *rows, const double *weights, size_t n,
			       enum fl_dtype dtype, size_t count, double divisor)
{
	const __m256d limit = _mm256_set1_pd(fl_largest_finite(dtype)),
		      nothing = _mm256_set1_pd(-0.0);
	size_t i = 0;

	for (; i + 32 <= count; i += 32) {
		const struct double8 zero = { nothing, nothing };
		struct double8 sums[4] = { zero, zero, zero, zero };
		__m256i bad = _mm256_setzero_si256();

		for (size_t r = 0; r < n; r++) {
#pragma GCC unroll 4
			for (size_t v = 0; v < 4; v++)
				sums[v] = add_weighted(sums[v], weights[r],
						       load(rows[r], dtype, i + 8 * v));
		}
#pragma GCC unroll 4
		for (size_t v = 0; v < 4; v++) {
			if (divisor != 1)
				sums[v] = (struct double8){ sums[v].low / divisor,
							    sums[v].high / divisor };
			bad |= beyond(sums[v].low, limit) | beyond(sums[v].high, limit);
		}
		if (!_mm256_testz_si256(bad, bad))
			break;
#pragma GCC unroll 4
		for (size_t v = 0; v < 4; v++)
			store(out, dtype, i + 8 * v, sums[v]);
	}
	return i;
}

static size_t quick_mean(void *out, const void *const *rows, const double *weights, size_t n,
			 enum fl_dtype dtype, size_t count, double divisor)
{
	FL_FOR_FLOAT_TYPE(dtype, return quick_mean_as(out, rows, weights, n, TYPE, count, divisor));
}

/* 1 where the value that would enter a window is nearer than the one that would leave, else 0. */
FL_INLINE __m256d moves_up(__m256d leaving, __m256d median, __m256d entering)
{
	return _mm256_and_pd(_mm256_cmp_pd(entering - median, median - leaving, _CMP_LT_OQ),
			     _mm256_set1_pd(1));
}

FL_INLINE struct double8 window_starts(const void *const *rows, size_t n, size_t width,
				       enum fl_dtype dtype, size_t i)
{
	const struct double8 a = load(rows[(n - 1) / 2], dtype, i), b = load(rows[n / 2], dtype, i);
	const struct double8 median = { a.low / 2 + b.low / 2, a.high / 2 + b.high / 2 };
	struct double8 starts = { 0 };

	for (size_t r = 0; r + width < n; r++) {
		const struct double8 leaving = load(rows[r], dtype, i);
		const struct double8 entering = load(rows[r + width], dtype, i);

		starts.low += moves_up(leaving.low, median.low, entering.low);
		starts.high += moves_up(leaving.high, median.high, entering.high);
	}
	return starts;
}

/* A value outside its window becomes -0, which changes no sum. */
FL_INLINE __m256d if_within(__m256d values, __m256d starts, double row, double width)
{
	const __m256d place = row - starts;
	const __m256d is_within =
		_mm256_and_pd(_mm256_cmp_pd(place, _mm256_setzero_pd(), _CMP_GE_OQ),
			      _mm256_cmp_pd(place, _mm256_set1_pd(width), _CMP_LT_OQ));

	return _mm256_blendv_pd(_mm256_set1_pd(-0.0), values, is_within);
}

FL_INLINE struct double8 window_mean(const void *const *rows, size_t n, size_t width,
				     enum fl_dtype dtype, size_t i)
{
	const struct double8 starts = window_starts(rows, n, width, dtype, i);
	const double divisor = (double)width;
	struct double8 sum = { _mm256_set1_pd(-0.0), _mm256_set1_pd(-0.0) };

	for (size_t r = 0; r < n; r++) {
		struct double8 term = load(rows[r], dtype, i);

		if (r < n - width || r >= width)
			term = (struct double8){ if_within(term.low, starts.low, (int)r, divisor),
						 if_within(term.high, starts.high, (int)r,
							   divisor) };
		sum = (struct double8){ sum.low + term.low, sum.high + term.high };
	}
	return (struct double8){ sum.low / divisor, sum.high / divisor };
}

FL_INLINE bool quick_window_as(void *out, enum fl_dtype out_dtype, const void *const *rows,
			       size_t n, size_t width, enum fl_dtype dtype, size_t count)
{
	const __m256d limit = _mm256_set1_pd(fl_largest_finite(out_dtype));

	for (size_t i = 0; i < count; i += 8) {
		const struct double8 mean = window_mean(rows, n, width, dtype, i);
		const __m256i bad = beyond(mean.low, limit) | beyond(mean.high, limit);

		if (!_mm256_testz_si256(bad, bad))
			return false;
		store(out, out_dtype, i, mean);
	}
	return true;
}

static bool quick_window(void *out, enum fl_dtype out_dtype, const void *const *rows, size_t n,
			 size_t width, enum fl_dtype dtype, size_t count)
{
	if (count % 8)
		return false;
	FL_FOR_FLOAT_TYPE(dtype,
			  return quick_window_as(out, out_dtype, rows, n, width, TYPE, count));
}

static void divide(double *values, size_t count, double divisor)
{
	size_t i = 0;

	for (; i + 4 <= count; i += 4)
		_mm256_storeu_pd(values + i, _mm256_loadu_pd(values + i) / divisor);
	PORTABLE.divide(values + i, count - i, divisor);
}

static void draw_towards(double *values, const double *origin, double factor, size_t count)
{
	size_t i = 0;

	for (; i + 4 <= count; i += 4) {
		const __m256d from = _mm256_loadu_pd(origin + i);

		_mm256_storeu_pd(values + i, from + factor * (_mm256_loadu_pd(values + i) - from));
	}
	PORTABLE.draw_towards(values + i, origin + i, factor, count - i);
}

/* Up to four rows at once, so that the CPU has independent sums to overlap. */
FL_INLINE void add_distances_to(double *totals, const double *row, const double *others,
				size_t stride, size_t n, size_t count)
{
	struct double8 lanes[4] = { 0 };

	for (size_t i = 0; i < count; i += FL_LANES) {
		const struct double8 own = load((const char *)row, FL_F64, i);

#pragma GCC unroll 4
		for (size_t r = 0; r < n; r++)
			lanes[r] = add_squared_gap(
				lanes[r], own,
				load((const char *)(others + r * stride), FL_F64, i));
	}
#pragma GCC unroll 4
	for (size_t r = 0; r < n; r++)
		totals[r] += sum_by_halves(lanes[r]);
}

static void add_distances(double *totals, const double *row, const double *others, size_t stride,
			  size_t n, size_t count)
{
	FL_BY_FOURS(n, add_distances_to(totals + FIRST, row, others + FIRST * stride, stride, SOME,
					count));
}

static void adapt(double *steps, const double *first, const double *second, double rate, double tau,
		  size_t count)
{
	size_t i = 0;

	for (; i + 4 <= count; i += 4)
		_mm256_storeu_pd(steps + i,
				 rate * _mm256_loadu_pd(first + i) /
					 (_mm256_sqrt_pd(_mm256_loadu_pd(second + i)) + tau));
	PORTABLE.adapt(steps + i, first + i, second + i, rate, tau, count - i);
}

static bool flip(void *to, const void *from, size_t size, const struct fl_key_masks *masks)
{
	const __m256i float_signs = _mm256_set1_epi64x((long long)masks->float_signs);
	const __m256i unsigned_tops = _mm256_set1_epi64x((long long)masks->unsigned_tops);
	const __m256i top_bit = _mm256_set1_epi64x(masks->top_bit);
	const __m256i headroom = _mm256_set1_epi64x((long long)masks->headroom);
	const size_t whole = size - size % sizeof(__m256i);
	__m256i bad = _mm256_setzero_si256();

#pragma GCC unroll 2
	for (size_t i = 0; i < whole; i += sizeof(__m256i)) {
		const __m256i words = _mm256_loadu_si256((const void *)((const char *)from + i));
		const __m256i signs = words & float_signs;
		const __m256i sizes = _mm256_sub_epi64(signs, _mm256_srlv_epi64(signs, top_bit));

		_mm256_storeu_si256((void *)((char *)to + i), words ^ sizes ^ unsigned_tops);
		bad |= _mm256_add_epi64(words ^ signs, headroom);
	}

	const bool rest_is_finite =
		whole == size ||
		PORTABLE.flip((char *)to + whole, (const char *)from + whole, size - whole, masks);

	return rest_is_finite && _mm256_testz_si256(bad, float_signs);
}

FL_INLINE __m256i lesser(__m256i a, __m256i b, size_t key_size)
{
	if (key_size == 8)
		return _mm256_blendv_epi8(a, b, _mm256_cmpgt_epi64(a, b));
	if (key_size == 4)
		return _mm256_min_epi32(a, b);
	return key_size == 2 ? _mm256_min_epi16(a, b) : _mm256_min_epi8(a, b);
}

FL_INLINE __m256i greater(__m256i a, __m256i b, size_t key_size)
{
	if (key_size == 8)
		return _mm256_blendv_epi8(b, a, _mm256_cmpgt_epi64(a, b));
	if (key_size == 4)
		return _mm256_max_epi32(a, b);
	return key_size == 2 ? _mm256_max_epi16(a, b) : _mm256_max_epi8(a, b);
}

FL_INLINE void exchange_as(char *low, char *high, size_t size, size_t key_size)
{
#pragma GCC unroll 4
	for (size_t i = 0; i < size; i += sizeof(__m256i)) {
		const __m256i a = _mm256_loadu_si256((void *)(low + i));
		const __m256i b = _mm256_loadu_si256((void *)(high + i));

		_mm256_storeu_si256((void *)(low + i), lesser(a, b, key_size));
		_mm256_storeu_si256((void *)(high + i), greater(a, b, key_size));
	}
}

FL_INLINE void exchange(void *low, void *high, size_t size, size_t key_size)
{
	if (key_size == 4)
		exchange_as(low, high, size, 4);
	else if (key_size == 2)
		exchange_as(low, high, size, 2);
	else if (key_size == 8)
		exchange_as(low, high, size, 8);
	else
		exchange_as(low, high, size, 1);
}

static void sort(char *cells, size_t stride, size_t n, size_t size, size_t key_size)
{
	fl_sort_with(exchange, cells, stride, n, size, key_size);
}

const struct fl_kernels fl_avx2_kernels = {
	.quick_mean = quick_mean,
	.quick_window = quick_window,
	.quick_norms = fl_avx2_quick_norms,
	.quick_clipped_mean = fl_avx2_quick_clipped_mean,
	.widen = widen,
	.narrow = narrow,
	.fit = fit,
	.add_rows = add_rows,
	.divide = divide,
	.draw_towards = draw_towards,
	.add_distances = add_distances,
	.add_normals = fl_avx2_add_normals,
	.adapt = adapt,
	.flip = flip,
	.exchange = exchange,
	.sort = sort,
	.split_planes = split_planes,
	.join_planes = join_planes,
	.apply_signs = fl_avx2_apply_signs,
	.hadamard = fl_avx2_hadamard,
};
#endif
