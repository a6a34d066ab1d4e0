/* The exact noise, and the streams that it and the masks come from. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "privacy/gaussian.h"
#include "unit.h"

#define DRAWS 400000

static const struct fl_digest key = { { 1, 2, 3 } };

static int64_t *draw(uint64_t sigma, uint64_t block)
{
	uint64_t *words = fl_alloc(DRAWS, sizeof(*words));

	fl_add_gaussian(words, DRAWS, sigma, &key, block);
	return (int64_t *)words;
}

/* Values from 4 sigma on share a cell on each side, so there are 8 sigma degrees of freedom. */
static double chi_square(int sigma)
{
	double seen[25] = { 0 }, wanted[25] = { 0 }, total = 0, sum = 0;
	const int edge = 4 * sigma;
	int64_t *values = draw((uint64_t)sigma, 0);

	for (size_t i = 0; i < DRAWS; i++)
		seen[FL_MAX(FL_MIN(values[i], edge), -edge) + edge]++;
	for (int x = -100; x <= 100; x++) {
		wanted[FL_MAX(FL_MIN(x, edge), -edge) + edge] +=
			exp(-x * x / (2.0 * sigma * sigma));
		total += exp(-x * x / (2.0 * sigma * sigma));
	}
	for (int cell = 0; cell <= 2 * edge; cell++)
		sum += pow(seen[cell] - DRAWS * wanted[cell] / total, 2) /
		       (DRAWS * wanted[cell] / total);
	free(values);
	return sum;
}

/* The bounds are those that a right sampler passes once in a thousand keys. A rounded continuous
 * Gaussian would give about 1,400 at sigma 1. */
static void small_scales_have_the_exact_distribution(void **state)
{
	assert_true(chi_square(1) < 26.1);
	assert_true(chi_square(3) < 51.2);
}

static void large_scales_have_its_moments_and_even_low_bits(void **state)
{
	const uint64_t sigmas[] = { 1073742, (uint64_t)3 << 30, FL_SIGMA_MAX };

	for (size_t k = 0; k < FL_COUNT(sigmas); k++) {
		int64_t *values = draw(sigmas[k], k);
		double first = 0, second = 0, fourth = 0, odd = 0;

		for (size_t i = 0; i < DRAWS; i++) {
			const double x = (double)values[i] / (double)sigmas[k];

			first += x / DRAWS;
			second += x * x / DRAWS;
			fourth += x * x * x * x / DRAWS;
			odd += (double)(values[i] & 1) / DRAWS;
		}
		assert_true(fabs(first) < 0.007 && fabs(second - 1) < 0.01);
		assert_true(fabs(fourth - 3) < 0.07 && fabs(odd - 0.5) < 0.004);
		free(values);
	}
}

/* A retry in a later release must give the bytes that an earlier one released. */
static void the_draws_of_a_key_and_block_never_change(void **state)
{
	uint64_t words[2] = { 0 };

	fl_add_gaussian(words, 1, 1 << 30, &key, 0);
	fl_add_gaussian(words + 1, 1, 1 << 30, &key, 1);
	assert_int_equal(words[0], 0xffffffffcefc7b4e);
	assert_int_equal(words[1], 0xcb4a84b);
}

/* The words are those of `openssl kdf ... HKDF` and `openssl enc -aes-256-ctr`. */
static void a_mask_is_aes_ctr_under_hkdf_however_it_is_cut(void **state)
{
	static uint64_t words[1500];
	struct fl_masks masks = { 0 };

	fl_masks_add_pair(&masks, &key, &(struct fl_digest){ { 9 } }, 0, 2);
	fl_masks_apply(&masks, words, 3);
	fl_masks_apply(&masks, words + 3, FL_COUNT(words) - 3);
	assert_int_equal(words[0], 0x3264d55f011408e3);
	assert_int_equal(words[1499], 0xe7a8261d2399f3ea);
	fl_masks_free(&masks);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(small_scales_have_the_exact_distribution),
		cmocka_unit_test(large_scales_have_its_moments_and_even_low_bits),
		cmocka_unit_test(the_draws_of_a_key_and_block_never_change),
		cmocka_unit_test(a_mask_is_aes_ctr_under_hkdf_however_it_is_cut),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
