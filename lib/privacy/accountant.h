/* What rounds of Gaussian noise on Poisson samples cost in privacy. Neighbouring data sets differ
 * by adding or removing one client. Every result is an upper bound, and the same on every CPU. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* The accountant's limits. A sample rate is at most 1, and delta is below 1. */
#define FL_SAMPLE_RATE_MIN 1e-9
#define FL_NOISE_MIN 0.001
#define FL_NOISE_MAX 1000.0
#define FL_DELTA_MIN 1e-30

/* Fail with `code` beyond those limits. The messages have no place. */
enum fl_code fl_check_budget(double epsilon, double delta, enum fl_code code,
			     struct fl_error *err) FL_MUST_USE;
enum fl_code fl_check_rate_and_noise(double sample_rate, double noise, enum fl_code code,
				     struct fl_error *err) FL_MUST_USE;

/* So many rounds, each with that chance of a client being sampled and that noise multiplier. */
struct fl_noisy_rounds {
	double sample_rate, noise;
	uint64_t count;
};

/* The epsilon at `delta` of all the groups together, rounded up to six decimals. */
double fl_epsilon_of(const struct fl_noisy_rounds *groups, size_t count, double delta);
/* For tests: the same by Renyi differential privacy (RDP) alone, which is never less. */
double fl_rdp_epsilon_of(const struct fl_noisy_rounds *groups, size_t count, double delta);
/* The least multiple of 0.001 that, as the noise of the last group, keeps all of them within
 * `epsilon`. That group's `noise` is not read. INFINITY if FL_NOISE_MAX is not enough. */
double fl_calibrate_noise(const struct fl_noisy_rounds *groups, size_t count, double delta,
			  double epsilon);
