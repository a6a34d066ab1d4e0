/* The fast Fourier transform, for circular convolutions that give the same bits on every CPU. */
#pragma once
#include <stddef.h>

/* In up to 2^20 points, an output is off by under half of this, times the sum of the inputs'
 * magnitudes: each of 20 passes adds the 1e-15 of a root of unity, and its own rounding. */
#define FL_FFT_ERROR 8e-14

struct fl_complex {
	double re, im;
};

static inline struct fl_complex fl_complex_times(struct fl_complex a, struct fl_complex b)
{
	return (struct fl_complex){ a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re };
}

/* The roots of unity for transforms of `size` points, a power of two. The caller frees them. */
struct fl_complex *fl_fft_roots(size_t size);
/* Both work in place. The spectrum is in bit-reversed order, which a convolution does not mind,
 * and the inverse leaves its result multiplied by `size`. */
void fl_fft(struct fl_complex *points, size_t size, const struct fl_complex *roots);
void fl_fft_inverse(struct fl_complex *points, size_t size, const struct fl_complex *roots);
