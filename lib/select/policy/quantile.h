/* Exact quantiles of millions of values, in one pass and without a copy of them all. */
#pragma once
#include <stdint.h>

#define FL_QUANTILE_BLOCK 1024

/* Compile a loop over all clients for AVX2 too, and choose a version as the program loads. That
 * choice runs before ThreadSanitizer starts and would crash it, so such builds do without. */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define FL_ALSO_AVX2 __attribute__((target_clones("avx2", "default")))
#else
#define FL_ALSO_AVX2
#endif

/* Values that are computed on demand, one for each position below `end`. */
struct fl_series {
	/* Write the values at `count` positions from `first`; `count` is at most FL_QUANTILE_BLOCK.
	 * Each is finite, or NaN for a position without a value. */
	void (*fill)(const void *context, uint32_t first, uint32_t count, double *values);
	const void *context;
	uint32_t end;
};

/* All are 0 if there are no values. */
struct fl_spread {
	double least, quantile, most;
};

/* Of n values in ascending order, the quantile is the one at index floor(n * parts / whole), or the
 * last if that index is too large. */
struct fl_spread fl_spread_of(struct fl_series series, double parts, double whole);
