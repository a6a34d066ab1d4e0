/* Plotting one run, or comparing several, as SVG. */
#pragma once
#include "rounds/query.h"
#include "status/chart.h"

#define FL_PLOT_KEYS_MAX 8

/* What is not known is NaN. */
struct fl_plot_round {
	uint64_t number;
	double clock;
	double values[FL_PLOT_KEYS_MAX]; /* Of the named keys, or the loss, metric and duration. */
};

/* One line of a picture: a state, or the mean of several. */
struct fl_plot {
	const char *title; /* Any text; it is escaped. */
	struct fl_plot_round *rounds; /* Those of all its states. */
	size_t round_count;
	uint64_t *usage; /* usage[n] clients were chosen n times. NULL if that is not known. */
	size_t usage_count;
	size_t state_count;
};

/* Append a whole SVG document, whose size is bounded however many rounds there are, and sort each
 * plot's rounds. One state shows the keys by round, and several show them by clock too. Without
 * keys they show loss and metric, and one state adds its times and how evenly clients were used. */
void fl_plot_draw(const struct fl_plot *plots, size_t count, const struct fl_named_keys *keys,
		  struct fl_buffer *svg);
