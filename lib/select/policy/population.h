/* All clients as Oort sees them. The tried clients, who are few, are gathered with their histories.
 * The untried are read straight from the registry's columns, so that a pass over a million takes a
 * millisecond or two. */
#pragma once
#include "select/policy/policy.h"
#include "select/policy/quantile.h"
#include "select/timing.h"

/* Extra bits in a client's status, until the population is freed. With one, it is not
 * FL_ELIGIBLE. */
#define FL_TRIED 0x40
#define FL_BLACKLISTED 0x80

struct fl_tried_client {
	uint32_t client, stamp;
	double reward;
	union {
		double duration;
		double score; /* Replaces the duration once scored. -inf if it cannot be chosen. */
	};
};

struct fl_population {
	struct fl_tables *tables;
	uint8_t *statuses;
	uint32_t end;
	struct fl_timing timing;
	const uint8_t *flags;
	const double *samples, *times, *bandwidths;
	void *own_columns; /* Under a task time, the memory of `times` and `flags`. */
	const uint32_t *places;
	const struct fl_history *histories;

	/* The admitted clients that have been tried, in the order of registration. */
	struct fl_tried_client *tried_clients;
	uint32_t tried_count, capacity;
};

void fl_population_gather(struct fl_population *population, struct fl_draw *draw);
void fl_population_free(struct fl_population *population);
/* Call work for half 0 and half 1, in parallel if there are enough clients to repay a thread. */
void fl_population_split_work(const struct fl_population *population,
			      void (*work)(void *context, unsigned half), void *context);

/* The durations of all admitted clients, whether or not they could be chosen. */
struct fl_series fl_population_durations(const struct fl_population *population);
/* The positive rewards of the eligible clients that are not blacklisted. */
struct fl_series fl_population_rewards(const struct fl_population *population);

static inline bool fl_is_scored(const struct fl_population *population,
				const struct fl_tried_client *one)
{
	return population->statuses[one->client] == (FL_ELIGIBLE | FL_TRIED);
}

static inline double fl_untried_reward(const struct fl_population *population, size_t client)
{
	return fl_samples_trained(population->timing, population->samples[client]);
}

static inline double fl_untried_duration(const struct fl_population *population, size_t client)
{
	return fl_if_nan(fl_expected_duration(population->timing, population->flags[client],
					      population->times[client],
					      population->bandwidths[client]),
			 1);
}
