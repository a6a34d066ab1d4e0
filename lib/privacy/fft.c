#include "privacy/fft.h"

#include "base/maths.h"
#include "base/memory.h"

/* A pass over 2n points finds its n roots side by side, from index n. */
struct fl_complex *fl_fft_roots(size_t size)
{
	struct fl_complex *roots = fl_alloc(size, sizeof(*roots));

	for (size_t i = 0; i < size / 2; i++) {
		const double turns = (double)i / (double)size;

		roots[size / 2 + i] =
			(struct fl_complex){ fl_cos_turns(turns), fl_cos_turns(turns + 0.25) };
	}
	for (size_t i = size / 2; i-- > 1;)
		roots[i] = roots[2 * i];
	return roots;
}

void fl_fft(struct fl_complex *points, size_t size, const struct fl_complex *roots)
{
	for (size_t half = size / 2; half > 0; half /= 2)
		for (struct fl_complex *low = points; low < points + size; low += 2 * half)
			for (size_t i = 0; i < half; i++) {
				const struct fl_complex a = low[i], b = low[half + i];
				const struct fl_complex difference = { a.re - b.re, a.im - b.im };

				low[i] = (struct fl_complex){ a.re + b.re, a.im + b.im };
				low[half + i] = fl_complex_times(difference, roots[half + i]);
			}
}

void fl_fft_inverse(struct fl_complex *points, size_t size, const struct fl_complex *roots)
{
	for (size_t half = 1; half < size; half *= 2)
		for (struct fl_complex *low = points; low < points + size; low += 2 * half)
			for (size_t i = 0; i < half; i++) {
				const struct fl_complex root = { roots[half + i].re,
								 -roots[half + i].im };
				const struct fl_complex a = low[i];
				const struct fl_complex b = fl_complex_times(low[half + i], root);

				low[i] = (struct fl_complex){ a.re + b.re, a.im + b.im };
				low[half + i] = (struct fl_complex){ a.re - b.re, a.im - b.im };
			}
}
