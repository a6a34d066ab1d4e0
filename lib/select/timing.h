/* A client's samples, duration, reward and availability. */
#pragma once
#include "base/maths.h"
#include "select/view.h"
#include "state/clients.h"
#include "state/history.h"

/* The constants that the formulas below derive from the settings. */
struct fl_timing {
	double batches; /* Samples trained in a round, at most. */
	double seconds_per_compute; /* A round's seconds for each millisecond of `compute`. */
	double kilobits; /* The model's size, counted twice: download and upload. */
};

static inline struct fl_timing fl_timing_of(const struct fl_settings *settings)
{
	const double batches = settings->batch_size * settings->local_steps;

	/* A backward pass costs two forward passes, so training a sample costs three. */
	return (struct fl_timing){ batches, 3 * batches / 1000,
				   2 * (settings->model_size * 8 / 1024) };
}

/* The registered duration, or else FedScale's estimate from compute time and bandwidth. */
static inline double fl_expected_duration(struct fl_timing timing, uint8_t flags, double time,
					  double bandwidth)
{
	return flags & FL_CLIENT_MODELLED ? timing.seconds_per_compute * fl_if_nan(time, 1) +
						    timing.kilobits / fl_if_nan(bandwidth, 1) :
					    time;
}

/* A client's full work, by its registered keys, and how much of that fits into a task's time. */
struct fl_workload {
	double transfer, compute; /* Seconds. The second is NaN if it is unknown. */
	double steps; /* From 1 to the setting local_steps. */
};

/* With 0 seconds, all of it fits. */
struct fl_workload fl_client_workload(struct fl_tables *tables, const struct fl_settings *settings,
				      uint32_t client, double seconds);
/* The seconds that this share of the work takes. */
static inline double fl_workload_duration(struct fl_workload load, double work)
{
	return load.transfer + work * load.compute;
}

/* The samples that a round trains on. It is also the reward of a client not yet tried. */
static inline double fl_samples_trained(struct fl_timing timing, double samples)
{
	samples = fl_if_nan(samples, 1);
	return samples < timing.batches ? samples : timing.batches;
}

/* Each of these four returns NaN if the value is unknown. */
double fl_client_samples(struct fl_tables *tables, uint32_t client);
/* The duration from the registered keys alone. A simulation takes it as the true one. */
double fl_client_expected_duration(struct fl_tables *tables, const struct fl_settings *settings,
				   uint32_t client);
/* The expected duration, or else what its last task would have taken with all of its work. */
double fl_client_full_duration(struct fl_tables *tables, const struct fl_settings *settings,
			       uint32_t client);
/* The duration that the client last reported, or else the expected one. */
double fl_client_duration(struct fl_tables *tables, const struct fl_settings *settings,
			  uint32_t client);

double fl_client_reward(struct fl_tables *tables, const struct fl_settings *settings,
			uint32_t client);
bool fl_client_is_online(struct fl_tables *tables, uint32_t client, double time);
