/* The server optimisers of Reddi and others (2021), with Flower's starting values and defaults.
 * They, and Nesterov's momentum, treat the aggregate's difference from the base model as a
 * gradient. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct fl_tuning {
	double rate, beta1, beta2, tau;
};

struct fl_optimizer {
	const char *name;
	struct fl_tuning defaults; /* NaN for a parameter that the optimiser does not use. */
	/* Advance the second moments. NULL if it keeps none. */
	void (*next_second)(double *second, const double *differences, double beta2, size_t count);
	/* The rate at a step, counted from 1. NULL if it is constant. */
	double (*rate_at)(const struct fl_tuning *tuning, uint64_t step);
	bool looks_ahead; /* Nesterov's momentum: the step takes the next one's momentum too. */
};

/* Ends with a zeroed row. */
extern const struct fl_optimizer fl_optimizers[];

/* Advance the moments, and turn `differences` into what is to be added to the base model. */
void fl_optimizer_step(const struct fl_optimizer *optimizer, const struct fl_tuning *tuning,
		       uint64_t step, double *differences, double *first, double *second,
		       size_t count);
