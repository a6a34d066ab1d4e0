/* Plotting one run, or comparing several, as SVG. */
#pragma once
#include "status/chart.h"

/* What is not known is NaN. */
struct fl_plot_round {
	uint64_t number;
	double loss, metric, seconds, clock;
};

struct fl_plot {
	const char *title; /* Any text; it is escaped. */
	struct fl_plot_round *rounds; /* By rising number. */
	size_t round_count;
	uint64_t *usage; /* usage[n] clients were chosen n times. */
	size_t usage_count;
};

/* Append a whole SVG document, whose size is bounded however many rounds there are. One plot
 * shows loss, metric and time by round, and how evenly clients were used. Several show their
 * loss and metric, by round and by clock. */
void fl_plot_draw(const struct fl_plot *plots, size_t count, struct fl_buffer *svg);
