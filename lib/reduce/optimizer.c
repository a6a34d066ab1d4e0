#include "reduce/optimizer.h"

#include <math.h>

#include "base/maths.h"
#include "reduce/kernel/kernels.h"

static void adagrad_second(double *second, const double *differences, double beta2, size_t count)
{
	for (size_t i = 0; i < count; i++)
		second[i] += differences[i] * differences[i];
}

static void adam_second(double *second, const double *differences, double beta2, size_t count)
{
	for (size_t i = 0; i < count; i++)
		second[i] = beta2 * second[i] + (1 - beta2) * (differences[i] * differences[i]);
}

static void yogi_second(double *second, const double *differences, double beta2, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const double squared = differences[i] * differences[i];

		second[i] -=
			(1 - beta2) * squared * ((second[i] > squared) - (second[i] < squared));
	}
}

/* The bias correction. Adam's exponent is `step`, but Flower's FedAdam uses step + 1, as here. */
static double adam_rate(const struct fl_tuning *tuning, uint64_t step)
{
	const double exponent = (double)step + 1;

	return tuning->rate * sqrt(1 - fl_pow(tuning->beta2, exponent)) /
	       (1 - fl_pow(tuning->beta1, exponent));
}

const struct fl_optimizer fl_optimizers[] = {
	{ "avgm", { 1, 0, NAN, NAN } },
	{ "adam", { 0.1, 0.9, 0.99, 1e-3 }, adam_second, adam_rate },
	{ "yogi", { 0.01, 0.9, 0.99, 1e-3 }, yogi_second },
	{ "adagrad", { 0.1, 0, NAN, 1e-3 }, adagrad_second },
	{ "nesterov", { 1, 0.9, NAN, NAN }, .looks_ahead = true },
	{ 0 },
};

void fl_optimizer_step(const struct fl_optimizer *optimizer, const struct fl_tuning *tuning,
		       uint64_t step, double *differences, double *first, double *second,
		       size_t count)
{
	const double rate = optimizer->rate_at ? optimizer->rate_at(tuning, step) : tuning->rate;
	const double beta1 = tuning->beta1, share = optimizer->next_second ? 1 - beta1 : 1;

	for (size_t i = 0; i < count; i++)
		first[i] = beta1 * first[i] + share * differences[i];
	if (optimizer->next_second) {
		optimizer->next_second(second, differences, tuning->beta2, count);
		fl_kernels()->adapt(differences, first, second, rate, tuning->tau, count);
		return;
	}
	for (size_t i = 0; i < count; i++)
		differences[i] =
			rate *
			(optimizer->looks_ahead ? differences[i] + beta1 * first[i] : first[i]);
}
