/* With rate q and noise z, a round's output x follows A = (1 - q) N(0, z^2) + q N(1, z^2) if a
 * client is there, and B = N(0, z^2) if not. Its loss is ln(A(x) / B(x)) with x from A, or in
 * reverse ln(B(x) / A(x)) with x from B. The losses of rounds add up, and delta at epsilon is the
 * mean of max(0, 1 - e^(epsilon - loss)). The larger epsilon of the two directions counts.
 *
 * 1. A round's loss is put on a grid. Each cell's mass is split between its ends so that its masses
 *    under both A and B are kept, which can only raise delta.
 * 2. Masses are tilted: multiplied by e^(tilt * loss) and scaled to a sum of 1. That commutes with
 *    convolution, and lifts the tail that decides delta above the FFT's round-off.
 * 3. The rounds are convolved by FFT, in a window that Chernoff's bound chooses. What lies outside
 *    wraps round and only adds mass, and each point gains a bound on its round-off.
 * 4. The tilt is undone, and delta is summed from the top down until it is used up. */
#include "privacy/pld.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/maths.h"
#include "base/memory.h"
#include "privacy/fft.h"

/* The share of delta that is set aside, and that of each of the two tails that it pays for: what is
 * cut off the single rounds, and off their sum. The remainder pays for rounding. */
#define SPARE_SHARE 1e-6
#define TAIL_SHARE 1e-7
#define WRAPPED_MASS 1e-12 /* The tilted mass beyond each end of the window. */
#define ROUNDS_MAX 4e9 /* Rounding errors grow with the rounds. */
#define STEP_MIN 0x1p-30

/* One round's loss has the mass masses[i] at (first + i) * step. */
struct round_loss {
	double *masses, first;
	size_t size;
};

struct composition {
	const struct fl_pld_group *groups;
	size_t count;
	double delta;
	double deviations; /* How far the outputs that are not cut off lie from their mean. */
	bool is_reverse;
	double step;
	struct round_loss losses[FL_PLD_GROUPS_MAX];
};

static double loss_at(const struct fl_pld_group *group, double x)
{
	const double absent = fl_log(1 - group->sample_rate);
	const double present =
		fl_log(group->sample_rate) + (x - 0.5) / (group->noise * group->noise);

	return FL_MAX(absent, present) + fl_log(1 + fl_exp(-fabs(absent - present)));
}

/* The least and the greatest loss that are not cut off. */
static void loss_range(const struct composition *all, const struct fl_pld_group *group,
		       double range[2])
{
	const double reach = all->deviations * group->noise;

	if (group->sample_rate == 1) {
		range[0] = loss_at(group, 1 - reach);
		range[1] = loss_at(group, 1 + reach);
	} else {
		range[0] = all->is_reverse ? -loss_at(group, reach) : loss_at(group, -reach);
		range[1] = all->is_reverse ? -loss_at(group, -reach) : loss_at(group, 1 + reach);
	}
}

/* An output, as its distance from a mean in deviations and the normal tail beyond it. */
struct cut {
	double distance, tail;
};

/* Find the output that has this loss, and measure it from the means 0 and 1. */
static void cut_at(const struct fl_pld_group *group, double loss, struct cut cuts[2])
{
	const double q = group->sample_rate, z = group->noise;
	const double present = 1 - fl_exp(fl_log(1 - q) - loss);
	const double x = present > 0 ? z * z * (loss + fl_log(present / q)) + 0.5 : -INFINITY;

	for (int mean = 0; mean < 2; mean++)
		cuts[mean] = (struct cut){ (x - mean) / z, fl_normal_tail(fabs(x - mean) / z) };
}

static double mass_between(struct cut a, struct cut b)
{
	return (a.distance < 0) == (b.distance < 0) ? fabs(a.tail - b.tail) : 1 - a.tail - b.tail;
}

static struct round_loss put_on_grid(const struct composition *all,
				     const struct fl_pld_group *group)
{
	const double q = group->sample_rate, step = all->step, decay = 1 - fl_exp(-step);
	const bool is_reverse = all->is_reverse && q < 1; /* At rate 1 the two are alike. */
	const double sign = is_reverse ? -1 : 1;
	struct round_loss loss;
	struct cut low[2], high[2];
	double range[2];

	/* A spare cell at each end holds whatever rounding moves out of the range. */
	loss_range(all, group, range);
	loss.first = floor(range[0] / step) - 1;
	loss.size = (size_t)(ceil(range[1] / step) + 2 - loss.first);
	loss.masses = fl_alloc(loss.size, sizeof(*loss.masses));
	cut_at(group, sign * loss.first * step, low);
	for (size_t i = 0; i + 1 < loss.size; i++) {
		const double bottom = (loss.first + (double)i) * step;

		cut_at(group, sign * (bottom + step), high);

		const double b = mass_between(low[0], high[0]);
		const double a = (1 - q) * b + q * mass_between(low[1], high[1]);
		const double mass = is_reverse ? b : a, other = is_reverse ? a : b;
		/* Where e^loss nears overflow, all the mass goes up, which is the safe side. */
		const double up = bottom > 500 ? mass : (mass - fl_exp(bottom) * other) / decay;

		loss.masses[i + 1] = FL_MIN(FL_MAX(up, 0), mass);
		loss.masses[i] += mass - loss.masses[i + 1];
		memcpy(low, high, sizeof(low));
	}
	return loss;
}

/* The logarithm of the mean of e^(tilt * loss). Horner's rule ends at the largest weight. */
static double round_cumulant(const struct round_loss *loss, double step, double tilt)
{
	const double ratio = fl_exp(-fabs(tilt) * step);
	const size_t last = loss->size - 1;
	double sum = 0;

	for (size_t i = 0; i <= last; i++)
		sum = sum * ratio + loss->masses[tilt > 0 ? i : last - i];
	return fl_log(sum) + tilt * step * (loss->first + (tilt > 0 ? (double)last : 0));
}

static double cumulant(const struct composition *all, double tilt)
{
	double sum = 0;

	for (size_t i = 0; i < all->count; i++)
		sum += all->groups[i].rounds * round_cumulant(&all->losses[i], all->step, tilt);
	return sum;
}

enum bound {
	UPPER_TAIL,
	LOWER_TAIL,
	EPSILON
};

struct chernoff {
	double loss, exponent;
};

/* A loss beyond which the sum, under `tilt`, has at most that mass; or an epsilon with at most that
 * delta. Any exponent gives a valid bound, and a ternary search of its logarithm finds the best. */
static struct chernoff chernoff(const struct composition *all, enum bound kind, double tilt,
				double mass)
{
	const double sign = kind == LOWER_TAIL ? -1 : 1;
	const double offset = cumulant(all, tilt) + fl_log(mass);
	double high = fl_log(8 / all->step), low = high - 24;
	struct chernoff tries[2];

	do {
		const double places[] = { low + 0.48 * (high - low), low + 0.52 * (high - low) };

		for (int i = 0; i < 2; i++) {
			const double t = fl_exp(places[i]);
			const double gain =
				kind == EPSILON ? t * fl_log(1 + 1 / t) + fl_log(1 + t) : 0;

			tries[i] = (struct chernoff){
				(cumulant(all, tilt + sign * t) - offset - gain) / t, t
			};
		}
		if (tries[0].loss < tries[1].loss)
			high = places[1];
		else
			low = places[0];
	} while (high - low > 0.03);
	return (struct chernoff){ sign * tries[0].loss, tries[0].exponent };
}

static struct fl_complex times_power(struct fl_complex product, struct fl_complex base,
				     uint64_t exponent)
{
	for (; exponent; exponent >>= 1, base = fl_complex_times(base, base))
		if (exponent & 1)
			product = fl_complex_times(product, base);
	return product;
}

static double magnitude(struct fl_complex a)
{
	return sqrt(a.re * a.re + a.im * a.im);
}

static size_t wrap(double point, size_t size)
{
	return (size_t)(int64_t)point & (size - 1);
}

static void tilt_round(struct fl_complex *points, size_t size, const struct round_loss *loss,
		       double step, double tilt)
{
	const double scale = round_cumulant(loss, step, tilt);

	memset(points, 0, size * sizeof(*points));
	for (size_t i = 0; i < loss->size; i++) {
		const double point = loss->first + (double)i;

		if (loss->masses[i] > 0)
			points[wrap(point, size)].re +=
				fl_exp(fl_log(loss->masses[i]) + tilt * step * point - scale);
	}
}

/* The real parts of the result bound the tilted masses of the sum, wrapped round `size` points.
 * `ceilings` is the spectrum's magnitude if every transform erred upwards by as much as it can, so
 * its distance from the computed magnitude bounds the error. The caller frees the result. */
static struct fl_complex *convolve(const struct composition *all, double tilt, size_t size)
{
	struct fl_complex *roots = fl_fft_roots(size), *sum = fl_resize(NULL, size, sizeof(*sum));
	struct fl_complex *points = fl_resize(NULL, size, sizeof(*points));
	double *ceilings = fl_resize(NULL, size, sizeof(*ceilings)), error = 0;

	for (size_t k = 0; k < size; k++) {
		sum[k] = (struct fl_complex){ 1, 0 };
		ceilings[k] = 1;
	}
	for (size_t i = 0; i < all->count; i++) {
		const double rounds = all->groups[i].rounds;
		/* Smaller values have powers that count as error, which saves computing them. */
		const double least = fl_exp(-80 / rounds);

		tilt_round(points, size, &all->losses[i], all->step, tilt);
		fl_fft(points, size, roots);
		for (size_t k = 0; k < size; k++) {
			const double most = magnitude(points[k]) + FL_FFT_ERROR;

			ceilings[k] *= most < least ? 1e-34 : fl_pow(most, rounds);
			sum[k] = most < least ? (struct fl_complex){ 0, 0 } :
						times_power(sum[k], points[k], (uint64_t)rounds);
		}
	}
	for (size_t k = 0; k < size; k++)
		error += ceilings[k] * (1 + FL_FFT_ERROR) - magnitude(sum[k]);
	fl_fft_inverse(sum, size, roots);
	for (size_t k = 0; k < size; k++)
		sum[k].re = (sum[k].re + error) / (double)size;
	free(roots);
	free(points);
	free(ceilings);
	return sum;
}

/* At each point, `left` is what remains of delta if epsilon is there, and `slope` is the sum of
 * mass * e^(epsilon - loss) from there up. */
static double use_up_delta(const struct composition *all, const struct fl_complex *sum, size_t size,
			   double tilt, double bottom, double top)
{
	const double scale = cumulant(all, tilt), ratio = fl_exp(-all->step);
	double left = all->delta, slope = 0;

	for (int64_t point = (int64_t)top; point > (int64_t)bottom; point--) {
		const double loss = (double)point * all->step;

		slope = slope * ratio +
			sum[wrap((double)point, size)].re * fl_exp(scale - tilt * loss);
		if (!(slope * (1 - ratio) < left))
			return loss + fl_log(FL_MAX(1 - left / slope, ratio));
		left -= slope * (1 - ratio);
	}
	return bottom * all->step;
}

/* The epsilon on the present grid, or any bound up to `enough`. NaN if it needs over `size_max`. */
static double epsilon_on_grid(const struct composition *all, size_t size_max, double enough)
{
	/* Half of delta leaves room for the rounding of the cumulants. */
	const struct chernoff rough = chernoff(all, EPSILON, 0, all->delta / 2);

	if (rough.loss <= enough)
		return rough.loss;

	/* The full tilt would give rare large losses enough mass to widen the window tenfold. */
	const double tilt = 0.7 * rough.exponent, step = all->step;
	const double top = ceil(chernoff(all, UPPER_TAIL, 0, all->delta * TAIL_SHARE).loss / step);
	const double bottom = floor(chernoff(all, LOWER_TAIL, tilt, WRAPPED_MASS).loss / step);
	const double end = chernoff(all, UPPER_TAIL, tilt, WRAPPED_MASS).loss / step;
	const double width = FL_MAX(top, end) - bottom + 1;
	size_t size = 2;

	if (!(width <= (double)size_max))
		return NAN;
	while ((double)size < width)
		size *= 2;

	struct fl_complex *sum = convolve(all, tilt, size);
	const double epsilon = use_up_delta(all, sum, size, tilt, bottom, top);

	free(sum);
	return FL_MIN(epsilon, rough.loss);
}

/* A step that is fine beside each round's spread, unless the sum would then need far over `size`
 * points. It is a power of two that never falls as rounds are added. A coarser grid is then part of
 * the finer one and only raises epsilon, so more rounds never seem to cost less. */
static double first_step(const struct composition *all, size_t size)
{
	double variance = 0, widest = 0, finest = INFINITY, step = STEP_MIN, range[2];

	for (size_t i = 0; i < all->count; i++) {
		const struct fl_pld_group *group = &all->groups[i];
		const double q = group->sample_rate, precision = 1 / (group->noise * group->noise);
		/* The first estimate of a round's variance suits much noise, the second little. */
		const double spread = FL_MIN(q * q * (fl_exp(precision) - 1),
					     q * precision * (1 + (1 - q) * precision / 4));

		loss_range(all, group, range);
		widest = FL_MAX(widest, range[1] - range[0]);
		finest = FL_MIN(finest, sqrt(spread) / 64);
		variance += group->rounds * spread;
	}
	while (step < finest || step * (double)size < widest + 16 * sqrt(variance))
		step *= 2;
	return step;
}

static double one_direction(struct composition *all, double enough)
{
	const size_t size = FL_MIN((size_t)1 << 16, ((size_t)1 << 18) / all->count);
	double epsilon = NAN;

	all->step = first_step(all, size);
	for (int tries = 0; tries < 8 && isnan(epsilon); tries++) {
		for (size_t i = 0; i < all->count; i++)
			all->losses[i] = put_on_grid(all, &all->groups[i]);
		epsilon = epsilon_on_grid(all, 4 * size, enough);
		for (size_t i = 0; i < all->count; i++)
			free(all->losses[i].masses);
		all->step *= 2;
	}
	return fl_if_nan(epsilon, INFINITY);
}

double fl_pld_epsilon(const struct fl_pld_group *groups, size_t count, double delta)
{
	struct composition all = { groups, count };
	double rounds = 0;

	for (size_t i = 0; i < count; i++)
		rounds += groups[i].rounds;
	if (!count || rounds > ROUNDS_MAX)
		return INFINITY;

	/* Rounding can also shift each round's masses and losses, by far less than a transform
	 * does. */
	const double drift = rounds * FL_FFT_ERROR;

	all.delta = delta * (1 - SPARE_SHARE - drift);
	all.deviations = sqrt(-2 * fl_log(delta * TAIL_SHARE / rounds));

	const double forward = one_direction(&all, -drift);

	all.is_reverse = true;

	const double reverse = one_direction(&all, FL_MAX(forward, -drift));

	return FL_MAX(forward, reverse) + drift;
}
