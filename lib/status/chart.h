/* Drawing in SVG: a page of panels, with axes, lines and bars. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

#define FL_CHART_VALUE_MAX 1e300 /* So that no range overflows. */
#define FL_CHART_POINTS_MAX 185 /* One point for every two pixels of a panel. */
#define FL_PLOTS_MAX 8 /* As many as the legend has room for. */

struct fl_axis {
	double low, high, step;
};

struct fl_panel {
	struct fl_buffer *svg;
	const char *colour;
	struct fl_axis x, y;
};

/* A curve. Each point sums up a run of consecutive values. */
struct fl_curve {
	size_t count;
	struct fl_point {
		double x, mean, least, most;
	} points[FL_CHART_POINTS_MAX];
	double least, most, last;
	bool is_averaged;
};

/* An axis that ends on ticks, which are at least `least_step` apart. */
struct fl_axis fl_value_axis(double low, double high, double least_step);
/* An axis of whole numbers, with half a unit to spare at each end. */
struct fl_axis fl_count_axis(double first, double last);

/* A page has a title or a legend. Both accept any text, and escape it. */
void fl_chart_open(struct fl_buffer *svg, size_t panel_count);
void fl_chart_put_title(struct fl_buffer *svg, const char *title);
void fl_chart_put_legend(struct fl_buffer *svg, size_t place, const char *colour, const char *name);
void fl_chart_close(struct fl_buffer *svg);

/* Places count from 0, in rows of two. The name may be any text. */
void fl_panel_open(struct fl_buffer *svg, size_t place, const char *name);
void fl_panel_close(struct fl_buffer *svg);
void fl_panel_put_note(struct fl_buffer *svg, const char *note);
void fl_panel_draw_nothing(struct fl_buffer *svg, const char *why);
void fl_panel_draw_axes(const struct fl_panel *panel, const char *x_name);
void fl_panel_draw_line(const struct fl_panel *panel, const struct fl_curve *curve);
/* Shade between each point's extremes, so that no spike is averaged away. */
void fl_panel_draw_band(const struct fl_panel *panel, const struct fl_curve *curve);
/* Bars from the left, each of which is `span` wide on the axis. */
void fl_panel_draw_bars(const struct fl_panel *panel, const uint64_t *bars, size_t count,
			size_t span);
