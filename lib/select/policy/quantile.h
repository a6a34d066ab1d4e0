/* Exact quantiles of millions of values, in one pass and without a copy of them all. */
#pragma once
#include <stdint.h>

#define FL_QUANTILE_BLOCK 1024

/* For a loop over every client: compile it for AVX2 too, and choose when the program starts.
 * That is before ThreadSanitizer has started, and would crash it. */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define FL_ALSO_AVX2 __attribute__((target_clones("avx2", "default")))
#else
#define FL_ALSO_AVX2
#endif

/* Values that are worked out on demand, one for each place below `end`. */
struct fl_series {
	/* Write those of `count` places from `first`, which is at most a block. Each is finite, or
	 * NaN for a place that has none. */
	void (*fill)(const void *context, uint32_t first, uint32_t count, double *values);
	const void *context;
	uint32_t end;
};

/* All are 0 if there are no values. */
struct fl_spread {
	double least, quantile, most;
};

/* Of n values in ascending order, the quantile is that at floor(n * parts / whole) from 0, or
 * the last. */
struct fl_spread fl_spread_of(struct fl_series series, double parts, double whole);
