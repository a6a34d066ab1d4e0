/* Properties of the accountant, on seeded random plans, and cases whose epsilon has a formula. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/maths.h"
#include "base/memory.h"
#include "privacy/accountant.h"
#include "privacy/pld.h"
#include "unit.h"

static struct fl_random dice;

/* Uniform in its logarithm. */
static double draw(double least, double most)
{
	return least * fl_pow(most / least, fl_random_unit(&dice));
}

static struct fl_noisy_rounds draw_rounds(void)
{
	const double rate = draw(0.02, 0.9), noise = draw(1, 20);

	return (struct fl_noisy_rounds){ rate, noise, (uint64_t)draw(2, 300) };
}

static double epsilon_of(double rate, double noise, uint64_t count, double delta)
{
	return fl_epsilon_of(&(struct fl_noisy_rounds){ rate, noise, count }, 1, delta);
}

static void assert_between(double value, double least, double most)
{
	if (!(value >= least && value <= most))
		fail_msg("%.12g is not from %.12g to %.12g", value, least, most);
}

static long double tail(long double x)
{
	return erfcl(x / sqrtl(2)) / 2;
}

static void the_normal_tail_is_glibcs(void **unused)
{
	for (int i = -800; i < 3700; i++)
		assert_between(fl_normal_tail(i / 100.0) / (double)tail(i / 100.0), 1 - 1e-13,
			       1 + 1e-13);
}

static void more_rounds_a_higher_rate_or_less_noise_cost_more(void **unused)
{
	dice = fl_random_stream(1, 0);
	for (int i = 0; i < 8; i++) {
		const struct fl_noisy_rounds a = draw_rounds();
		const double delta = draw(1e-30, 1e-3), epsilon = fl_epsilon_of(&a, 1, delta);

		assert_between(epsilon, 1e-6, fl_rdp_epsilon_of(&a, 1, delta) - 1e-6);
		assert_true(epsilon_of(a.sample_rate, a.noise, a.count + 1, delta) > epsilon);
		assert_true(epsilon_of(a.sample_rate * 1.01, a.noise, a.count, delta) > epsilon);
		assert_true(epsilon_of(a.sample_rate, a.noise * 0.99, a.count, delta) > epsilon);
	}
}

static void splitting_a_group_changes_next_to_nothing(void **unused)
{
	dice = fl_random_stream(2, 0);
	for (int i = 0; i < 4; i++) {
		struct fl_noisy_rounds parts[2] = { draw_rounds() };
		const double delta = draw(1e-30, 1e-3), whole = fl_epsilon_of(parts, 1, delta);

		parts[1] = parts[0];
		parts[1].count /= 2;
		parts[0].count -= parts[1].count;
		assert_between(fl_epsilon_of(parts, 2, delta), whole, whole);
		parts[1].noise *= 1 + 1e-9; /* The parts are now convolved apart. */
		assert_between(fl_epsilon_of(parts, 2, delta), whole - 2e-6, whole + 2e-6);
	}
}

/* One round's delta, in the direction that costs more. `x` is the output whose loss is epsilon. */
static long double delta_of_one_round(long double q, long double z, long double epsilon)
{
	const long double excess = expm1l(epsilon) + q, x = z * z * logl(excess / q) + 0.5L;

	return q * tail((x - 1) / z) - excess * tail(x / z);
}

/* At a low rate and a tiny delta, the bound on round-off makes epsilon loose, but never too low. */
static void one_sampled_round_has_its_exact_epsilon_at_any_delta(void **unused)
{
	dice = fl_random_stream(3, 0);
	for (int i = 0; i < 6; i++) {
		const bool is_rare = i < 2;
		const double q = is_rare ? draw(1e-6, 1e-3) : draw(0.05, 0.9);
		const double z = draw(0.1, 5), delta = draw(1e-30, 1e-6);
		const double epsilon = epsilon_of(q, z, 1, delta);

		assert_true(delta_of_one_round(q, z, epsilon) <= delta);
		assert_true(is_rare || delta_of_one_round(q, z, epsilon * 0.99) > delta);
	}
}

/* Here the FFT's round-off is up to 1e14 times delta, unless the tilt lifts the tail above it. */
static void convolved_rounds_at_nearly_rate_1_have_the_exact_epsilon(void **unused)
{
	dice = fl_random_stream(4, 0);
	for (int i = 0; i < 8; i++) {
		const double z = draw(0.01, 100), other = draw(0.5, 100), delta = draw(1e-30, 0.01);
		const uint64_t count = (uint64_t)draw(1, 1e4);
		const struct fl_noisy_rounds whole[] = { { 1, z, count }, { 1, other, 3 } };
		const struct fl_pld_group nearly[] = { { 1 - 1e-15, z, (double)count },
						       { 1, other, 3 } };
		const double exact = fl_epsilon_of(whole, 2, delta);

		assert_between(fl_pld_epsilon(nearly, 2, delta), exact - 1e-6, exact * 1.01);
	}
}

static void rdp_is_dp_accountings(void **unused)
{
	FILE *table = fopen("tests/data/privacy/epsilon.tsv", "r");
	char line[256], *next;
	int rows = 0;

	assert_non_null(table);
	assert_non_null(fgets(line, sizeof(line), table));
	for (; (next = fgets(line, sizeof(line), table)); rows++) {
		double cells[5];

		for (size_t i = 0; i < FL_COUNT(cells); i++)
			cells[i] = strtod(next, &next);

		const struct fl_noisy_rounds rounds = { cells[0], cells[1], (uint64_t)cells[2] };

		assert_between(fl_rdp_epsilon_of(&rounds, 1, cells[3]), cells[4], cells[4] + 2e-6);
	}
	fclose(table);
	assert_int_equal(rows, 30);
}

static void thousands_of_groups_cost_between_their_cheapest_and_their_dearest(void **unused)
{
	const size_t count = 3000;
	struct fl_noisy_rounds *groups = fl_alloc(count, sizeof(*groups));

	dice = fl_random_stream(5, 0);
	for (size_t i = 0; i < count; i++) {
		groups[i] = (struct fl_noisy_rounds){ draw(0.05, 0.0505), .count = 1 };
		groups[i].noise = draw(4, 4.04);
	}
	assert_between(fl_epsilon_of(groups, count, 1e-6), epsilon_of(0.05025, 4.02, count, 1e-6),
		       epsilon_of(0.0505, 4, count, 1e-6));
	free(groups);
}

static void each_corner_of_the_limits_has_a_bound(void **unused)
{
	for (int corner = 0; corner < 16; corner++) {
		const struct fl_noisy_rounds rounds = { corner & 1 ? FL_SAMPLE_RATE_MIN : 0.999999,
							corner & 2 ? FL_NOISE_MIN : FL_NOISE_MAX,
							corner & 4 ? 1 : 1000000000 };
		const double delta = corner & 8 ? FL_DELTA_MIN : 0.999999;
		/* With so little noise, a sampled round has a loss of nearly 1 / (2 z^2). */
		const double least = corner & 2 && corner & 8 ? 4.9e5 : 0;

		assert_between(fl_epsilon_of(&rounds, 1, delta), least,
			       FL_MIN(fl_rdp_epsilon_of(&rounds, 1, delta), 1e15));
	}
	assert_between(epsilon_of(0.5, 1, 0, 1e-5), 0, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_normal_tail_is_glibcs),
		cmocka_unit_test(more_rounds_a_higher_rate_or_less_noise_cost_more),
		cmocka_unit_test(splitting_a_group_changes_next_to_nothing),
		cmocka_unit_test(one_sampled_round_has_its_exact_epsilon_at_any_delta),
		cmocka_unit_test(convolved_rounds_at_nearly_rate_1_have_the_exact_epsilon),
		cmocka_unit_test(rdp_is_dp_accountings),
		cmocka_unit_test(thousands_of_groups_cost_between_their_cheapest_and_their_dearest),
		cmocka_unit_test(each_corner_of_the_limits_has_a_bound),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
