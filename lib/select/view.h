/* What selection reads: the tables, the values of the settings, and the time. */
#pragma once
#include "state/tables.h"

/* fl-select(1) says what each means. settings.h loads them. */
struct fl_settings {
	const struct fl_policy *policy;
	uint64_t seed;
	double min_samples, max_samples;
	double model_size, local_steps, batch_size;
	double candidates;

	double exploration_factor, exploration_decay, exploration_min, sample_window;
	/* Unused, as in FedScale, whose configurations may still set it. */
	double exploration_alpha;
	double clip_bound, round_penalty, cut_off_util, round_threshold;
	double pacer_step, pacer_delta, blacklist_rounds, blacklist_max_len;
};

/* The registry at one moment. */
struct fl_view {
	struct fl_tables *tables;
	const struct fl_settings *settings;
	double time;
};
