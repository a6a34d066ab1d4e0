/* Three bounds hold, and the least is the answer: the exact epsilon without sampling, that of Renyi
 * differential privacy (RDP), and that of pld.c. */
#include "privacy/accountant.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/maths.h"
#include "base/memory.h"
#include "privacy/pld.h"

#define RDP_GROUPS_MAX 1024
#define RDP_ORDERS 257 /* 2 to 256, 512 and 1024. */
#define RDP_ORDER_MAX 1024
#define RDP_ROUNDING 1e-14 /* More than rounding can take from one round's divergence. */

struct groups {
	struct fl_pld_group *items;
	size_t count;
};

enum fl_code fl_check_budget(double epsilon, double delta, enum fl_code code, struct fl_error *err)
{
	if (!(epsilon > 0 && isfinite(epsilon)))
		return fl_fail(err, code, "epsilon %g is not a number above 0", epsilon);
	if (!(delta >= FL_DELTA_MIN && delta < 1))
		return fl_fail(err, code, "delta %g is not from %g to below 1", delta,
			       FL_DELTA_MIN);
	return FL_OK;
}

enum fl_code fl_check_rate_and_noise(double sample_rate, double noise, enum fl_code code,
				     struct fl_error *err)
{
	if (!(sample_rate >= FL_SAMPLE_RATE_MIN && sample_rate <= 1))
		return fl_fail(err, code, "the sample rate %g is not from %g to 1", sample_rate,
			       FL_SAMPLE_RATE_MIN);
	if (!(noise >= FL_NOISE_MIN && noise <= FL_NOISE_MAX))
		return fl_fail(err, code, "the noise %g is not from %g to %g", noise, FL_NOISE_MIN,
			       FL_NOISE_MAX);
	return FL_OK;
}

static int compare_groups(const void *left, const void *right)
{
	const struct fl_pld_group *a = left, *b = right;

	if (a->sample_rate != b->sample_rate)
		return a->sample_rate < b->sample_rate ? -1 : 1;
	return (a->noise > b->noise) - (a->noise < b->noise);
}

static void merge_equal(struct groups *groups)
{
	struct fl_pld_group *items = groups->items;
	size_t kept = 0;

	qsort(items, groups->count, sizeof(*items), compare_groups);
	for (size_t i = 0; i < groups->count; i++) {
		if (kept && compare_groups(&items[kept - 1], &items[i]) == 0)
			items[kept - 1].rounds += items[i].rounds;
		else
			items[kept++] = items[i];
	}
	groups->count = kept;
}

/* The groups in an order of their own, so that no result depends on how the caller divided them.
 * Rounds at rate 1 amount to a single round, which comes last. The caller frees the items. */
static struct groups gather(const struct fl_noisy_rounds *given, size_t count)
{
	struct groups groups = { fl_alloc(count + 1, sizeof(*groups.items)) };
	double precision = 0;

	for (size_t i = 0; i < count; i++)
		if (given[i].count)
			groups.items[groups.count++] =
				(struct fl_pld_group){ given[i].sample_rate, given[i].noise,
						       (double)given[i].count };
	merge_equal(&groups);
	while (groups.count && groups.items[groups.count - 1].sample_rate == 1) {
		const struct fl_pld_group *last = &groups.items[--groups.count];

		precision += last->rounds / (last->noise * last->noise);
	}
	if (precision > 0)
		groups.items[groups.count++] = (struct fl_pld_group){ 1, 1 / sqrt(precision), 1 };
	return groups;
}

static double clear_low_bits(double value, int count, bool rounds_up)
{
	const uint64_t mask = ((uint64_t)1 << count) - 1;
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	bits = (bits + (rounds_up ? mask : 0)) & ~mask;
	memcpy(&value, &bits, sizeof(bits));
	return value;
}

/* Round rates up and noise down, which only raises epsilon, until few enough groups differ. */
static void coarsen(struct groups *groups, size_t most)
{
	for (int bits = 40; groups->count > most; bits++) {
		for (size_t i = 0; i < groups->count; i++) {
			struct fl_pld_group *group = &groups->items[i];

			if (group->sample_rate == 1)
				continue;
			group->sample_rate =
				FL_MIN(clear_low_bits(group->sample_rate, bits, true), 1 - 0x1p-53);
			group->noise = clear_low_bits(group->noise, bits, false);
		}
		merge_equal(groups);
	}
}

/* With m^2 the sum of 1 / noise^2, and epsilon = m (a + m / 2), delta is exactly
 * tail(a) - e^epsilon tail(a + m). Mills' ratio gives the second term without overflow. */
static double unsampled_epsilon(const struct groups *groups, double delta)
{
	double precision = 0;

	for (size_t i = 0; i < groups->count; i++)
		precision +=
			groups->items[i].rounds / (groups->items[i].noise * groups->items[i].noise);

	const double m = sqrt(precision);
	double low = FL_MAX(-m / 2, -40), high = 40;

	for (int i = 0; i < 80; i++) {
		const double a = (low + high) / 2;
		const double most = fl_normal_tail(a) * (1 + 1e-12) -
				    fl_normal_density(a) * fl_mills_ratio(a + m);

		*(most <= delta ? &high : &low) = a;
	}
	return high + m / 2 < 1e-20 ? 0 : m * (high + m / 2);
}

/* One round's divergence of order a is the logarithm of this sum over k, divided by a - 1:
 * binomial(a, k) (1 - q)^(a - k) q^k exp(k (k - 1) / (2 z^2)). `logs` holds ln k at k. */
static double divergence(const struct fl_pld_group *group, int order, const double *logs)
{
	const double half_precision = 0.5 / (group->noise * group->noise);

	if (group->sample_rate == 1)
		return order * half_precision;

	const double absent = fl_log(1 - group->sample_rate), present = fl_log(group->sample_rate);
	double terms[RDP_ORDER_MAX + 1], binomial = 0, largest = -INFINITY, sum = 0;

	for (int k = 0; k <= order; k++) {
		binomial += k ? logs[order - k + 1] - logs[k] : 0;
		terms[k] = binomial + (order - k) * absent + k * present +
			   k * (k - 1) * half_precision;
		largest = FL_MAX(largest, terms[k]);
	}
	for (int k = 0; k <= order; k++)
		if (terms[k] > largest - 45)
			sum += fl_exp(terms[k] - largest);
	return (largest + fl_log(sum)) / (order - 1) + RDP_ROUNDING;
}

static double epsilon_at_order(const struct groups *groups, double delta, int index,
			       const double *logs)
{
	const int order = index < 255 ? index + 2 : 512 << (index - 255);
	double sum = 0;

	for (size_t i = 0; i < groups->count; i++)
		sum += groups->items[i].rounds * divergence(&groups->items[i], order, logs);
	return sum + logs[order - 1] - logs[order] - (fl_log(delta) + logs[order]) / (order - 1);
}

/* As the order grows, epsilon falls and then rises, so bisection finds the best order. */
static double rdp_epsilon(struct groups *groups, double delta)
{
	double logs[RDP_ORDER_MAX + 1];
	int low = 0, high = RDP_ORDERS - 1;

	coarsen(groups, RDP_GROUPS_MAX);
	for (int k = 0; k <= RDP_ORDER_MAX; k++)
		logs[k] = fl_log(k);
	while (low < high) {
		const int middle = (low + high) / 2;

		if (epsilon_at_order(groups, delta, middle, logs) <=
		    epsilon_at_order(groups, delta, middle + 1, logs))
			high = middle;
		else
			low = middle + 1;
	}
	return epsilon_at_order(groups, delta, low, logs);
}

/* The factor covers rounding errors that are a share of epsilon. */
static double round_up(double epsilon)
{
	return epsilon <= 0 ? 0 : ceil(epsilon * (1 + 1e-12) * 1e6) / 1e6;
}

double fl_rdp_epsilon_of(const struct fl_noisy_rounds *groups, size_t count, double delta)
{
	struct groups all = gather(groups, count);
	const double epsilon = all.count ? rdp_epsilon(&all, delta) : 0;

	free(all.items);
	return round_up(epsilon);
}

double fl_epsilon_of(const struct fl_noisy_rounds *groups, size_t count, double delta)
{
	struct groups all = gather(groups, count);
	double epsilon = unsampled_epsilon(&all, delta);

	if (all.count && all.items[0].sample_rate < 1) {
		epsilon = fmin(epsilon, rdp_epsilon(&all, delta));
		coarsen(&all, FL_PLD_GROUPS_MAX);
		epsilon = fmin(epsilon, fl_pld_epsilon(all.items, all.count, delta));
	}
	free(all.items);
	return round_up(epsilon);
}

double fl_calibrate_noise(const struct fl_noisy_rounds *groups, size_t count, double delta,
			  double epsilon)
{
	struct fl_noisy_rounds *tried = fl_alloc(count, sizeof(*tried));
	/* In thousandths, `low` is too little noise and `high` is enough. */
	double low = 0, high = FL_NOISE_MAX * 1000 + 1;

	memcpy(tried, groups, count * sizeof(*tried));
	while (high - low > 1) {
		const double middle = FL_MAX(floor(sqrt((low + 1) * high)), low + 1);

		tried[count - 1].noise = middle / 1000;
		*(fl_epsilon_of(tried, count, delta) <= epsilon ? &high : &low) = middle;
	}
	free(tried);
	return high / 1000 > FL_NOISE_MAX ? INFINITY : high / 1000;
}
