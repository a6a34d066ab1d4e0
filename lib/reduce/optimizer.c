#include "reduce/optimizer.h"

#include <math.h>

#include "base/maths.h"

static double adagrad_second(double second, double squared, double beta2)
{
	return second + squared;
}

static double adam_second(double second, double squared, double beta2)
{
	return beta2 * second + (1 - beta2) * squared;
}

static double yogi_second(double second, double squared, double beta2)
{
	return second - (1 - beta2) * squared * ((second > squared) - (second < squared));
}

/* Adam itself has the exponent `step`; Flower's FedAdam has one more. */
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
	{ 0 },
};

void fl_optimizer_step(const struct fl_optimizer *optimizer, const struct fl_tuning *tuning,
		       uint64_t step, double *differences, double *first, double *second,
		       size_t count)
{
	const double rate = optimizer->rate_at ? optimizer->rate_at(tuning, step) : tuning->rate;
	const double beta1 = tuning->beta1, beta2 = tuning->beta2, tau = tuning->tau;

	for (size_t i = 0; i < count; i++) {
		const double difference = differences[i];

		if (optimizer->next_second) {
			first[i] = beta1 * first[i] + (1 - beta1) * difference;
			second[i] =
				optimizer->next_second(second[i], difference * difference, beta2);
			differences[i] = rate * first[i] / (sqrt(second[i]) + tau);
		} else {
			first[i] = beta1 * first[i] + difference;
			differences[i] = rate * first[i];
		}
	}
}
