/* The picture of a run: loss, metric and time by round, and how evenly clients were used. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"

/* What is not known is NaN. */
struct fl_plot_round {
	uint64_t number;
	double loss, metric, seconds;
};

struct fl_plot {
	const char *title; /* Any text; it stays text. */
	const struct fl_plot_round *rounds; /* By rising number. */
	size_t round_count;
	const uint64_t *usage; /* usage[n] clients were chosen n times. */
	size_t usage_count;
};

/* Append a whole SVG document. Its size is bounded, however many rounds there are. */
void fl_plot_draw(const struct fl_plot *plot, struct fl_buffer *svg);
