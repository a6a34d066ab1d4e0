/* A client's figures: how long it takes, and what it is worth. */
#pragma once
#include "base/maths.h"
#include "select/view.h"
#include "state/clients.h"
#include "state/history.h"

/* What the formulas need of the settings. */
struct fl_timing {
	double batches; /* Samples trained in a round, at most. */
	double seconds_per_compute; /* For each millisecond that a sample takes forwards. */
	double kilobits; /* The model, down and up. */
};

static inline struct fl_timing fl_timing_of(const struct fl_settings *settings)
{
	const double batches = settings->batch_size * settings->local_steps;

	/* A pass backwards costs two forwards. */
	return (struct fl_timing){ batches, 3 * batches / 1000,
				   2 * (settings->model_size * 8 / 1024) };
}

/* The registered duration, or FedScale's model. */
static inline double fl_expected_duration(struct fl_timing timing, uint8_t flags, double time,
					  double bandwidth)
{
	return flags & FL_CLIENT_MODELLED ? timing.seconds_per_compute * fl_if_nan(time, 1) +
						    timing.kilobits / fl_if_nan(bandwidth, 1) :
					    time;
}

/* The samples that a round trains on. It is also the reward of a client not yet tried. */
static inline double fl_samples_trained(struct fl_timing timing, double samples)
{
	samples = fl_if_nan(samples, 1);
	return samples < timing.batches ? samples : timing.batches;
}

/* Each of these three is NaN if nothing says. */
double fl_client_samples(struct fl_tables *tables, uint32_t client);
/* From what was registered alone: what a simulation takes to be the truth. */
double fl_client_expected_duration(struct fl_tables *tables, const struct fl_settings *settings,
				   uint32_t client);
/* The last that it reported, else the expected one. */
double fl_client_duration(struct fl_tables *tables, const struct fl_settings *settings,
			  uint32_t client);

double fl_client_reward(struct fl_tables *tables, const struct fl_settings *settings,
			uint32_t client);
bool fl_client_is_online(struct fl_tables *tables, uint32_t client, double time);
