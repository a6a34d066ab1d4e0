/* The two passes of a clipped mean. Each works on the rows as they were read, since storing them
 * as doubles first would take longer than the arithmetic. */
#include "reduce/kernel/kernels.h"

#ifdef __x86_64__
#include <float.h>

#include "reduce/kernel/double8.h"

FL_INLINE void add_norms_of(double *totals, const void *const *rows, size_t n, const void *origin,
			    enum fl_dtype dtype, size_t count)
{
	struct double8 lanes[4] = { 0 };

	for (size_t i = 0; i < count; i += FL_LANES) {
		const struct double8 from = load(origin, dtype, i);

#pragma GCC unroll 4
		for (size_t r = 0; r < n; r++)
			lanes[r] = add_squared_gap(lanes[r], from, load(rows[r], dtype, i));
	}
#pragma GCC unroll 4
	for (size_t r = 0; r < n; r++)
		totals[r] += sum_by_halves(lanes[r]);
}

void fl_avx2_quick_norms(double *totals, const struct fl_updates *updates)
{
	FL_FOR_FLOAT_TYPE(
		updates->dtype,
		FL_BY_FOURS(updates->n, add_norms_of(totals + FIRST, updates->rows + FIRST, SOME,
						     updates->origin, TYPE, updates->count)));
}

FL_INLINE struct double8 add_clipped(struct double8 sum, double weight, double factor,
				     struct double8 from, struct double8 to)
{
	if (factor < 1)
		to = (struct double8){ from.low + factor * (to.low - from.low),
				       from.high + factor * (to.high - from.high) };
	return add_weighted(sum, weight, to);
}

FL_INLINE __m256i store_mean(double *means, struct double8 sum, double divisor)
{
	const __m256d limit = _mm256_set1_pd(DBL_MAX);

	sum = (struct double8){ sum.low / divisor, sum.high / divisor };
	store(means, FL_F64, 0, sum);
	return beyond(sum.low, limit) | beyond(sum.high, limit);
}

FL_INLINE bool clipped_mean_as(double *means, struct fl_updates updates, const double *factors,
			       const double *weights, double divisor, enum fl_dtype dtype)
{
	const __m256d nothing = _mm256_set1_pd(-0.0);
	__m256i bad = _mm256_setzero_si256();

	for (size_t i = 0; i < updates.count; i += FL_UPDATES_STEP) {
		const struct double8 from_a = load(updates.origin, dtype, i),
				     from_b = load(updates.origin, dtype, i + 8);
		struct double8 a = { nothing, nothing }, b = a;

		for (size_t r = 0; r < updates.n; r++) {
			const double weight = weights ? weights[r] : 1;

			a = add_clipped(a, weight, factors[r], from_a,
					load(updates.rows[r], dtype, i));
			b = add_clipped(b, weight, factors[r], from_b,
					load(updates.rows[r], dtype, i + 8));
		}
		bad |= store_mean(means + i, a, divisor) | store_mean(means + i + 8, b, divisor);
	}
	return _mm256_testz_si256(bad, bad);
}

bool fl_avx2_quick_clipped_mean(double *means, const struct fl_updates *updates,
				const double *factors, const double *weights, double divisor)
{
	FL_FOR_FLOAT_TYPE(updates->dtype,
			  return clipped_mean_as(means, *updates, factors, weights, divisor, TYPE));
}
#endif
