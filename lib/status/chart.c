#include "status/chart.h"

#include <math.h>
#include <stdio.h>

#include "base/maths.h"
#include "base/memory.h"
#include "base/utf8.h"

/* In pixels. The page has rows of two panels, and a panel's size is that of its frame. */
enum {
	PAGE_WIDTH = 960,
	PAGE_MARGIN = 68,
	WIDTH = 370,
	HEIGHT = 190,
	LEFT = 84,
	TOP = 104,
	COLUMN_STEP = 466,
	ROW_STEP = 296
};
enum {
	DOTS_MAX = 50,
	TICKS = 5,
	TITLE_MAX = 70,
	PANEL_NAME_MAX = 26,
	LEGEND_COLUMNS = 4,
	LEGEND_NAME_MAX = 26
};

#define SLACK 1e-6 /* A fraction of a step, allowed for rounding errors. */
#define GREY "#666"

/* Append escaped text. A long text keeps its end, since that is where paths differ. XML cannot hold
 * control characters, U+FFFE or U+FFFF, so those become question marks. */
static void put_text(struct fl_buffer *svg, const char *text, size_t most)
{
	size_t size = strlen(text);

	if (size > most) {
		fl_buffer_add_text(svg, "...");
		for (; size > most || (*text & 0xc0) == 0x80; size--)
			text++;
	}
	while (size > 0) {
		uint32_t character;
		const size_t length = fl_utf8_decode(text, size, &character);

		if (!length || fl_is_control(character) || (character | 1) == 0xffff)
			fl_buffer_add_byte(svg, '?');
		else if (strchr("<>&\"'", *text))
			fl_buffer_printf(svg, "&#%d;", *text);
		else
			fl_buffer_add(svg, text, length);
		text += FL_MAX(length, 1);
		size -= FL_MAX(length, 1);
	}
}

static void put_label(struct fl_buffer *svg, double x, double y, const char *anchor,
		      const char *text)
{
	fl_buffer_printf(svg,
			 "<text x='%.1f' y='%.1f' text-anchor='%s' fill='" GREY "'>%s</text>\n", x,
			 y, anchor, text);
}

/* 1, 2 or 5 times a power of ten, so that about TICKS of them cover `range`. */
static double round_step(double range)
{
	const double rough = range / TICKS;
	const double power = fl_pow(10, floor(fl_log(rough) / fl_log(10)));

	return power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
}

struct fl_axis fl_value_axis(double low, double high, double least_step)
{
	const double size = fmax(fabs(low), fabs(high));

	if (size < 1 / FL_CHART_VALUE_MAX) {
		low = 0;
		high = 1;
	} else if (high - low < size * 1e-4) { /* The labels could not tell the ticks apart. */
		low -= size / 10;
		high += size / 10;
	}

	const double step = fmax(round_step(high - low), least_step);

	return (struct fl_axis){ floor(low / step + SLACK) * step, ceil(high / step - SLACK) * step,
				 step };
}

struct fl_axis fl_count_axis(double first, double last)
{
	return (struct fl_axis){ first - 0.5, last + 0.5, fmax(round_step(last - first + 1), 1) };
}

static double along(const struct fl_axis *axis, double value)
{
	return axis->high > axis->low ? (value - axis->low) / (axis->high - axis->low) : 0.5;
}

static double x_of(const struct fl_panel *panel, double value)
{
	return WIDTH * along(&panel->x, value);
}

static double y_of(const struct fl_panel *panel, double value)
{
	return HEIGHT * fmax(1 - along(&panel->y, value), 0);
}

/* Whether the axis has a tick number `i`, and where. */
static bool tick(const struct fl_axis *axis, int i, double *value)
{
	*value = (ceil(axis->low / axis->step - SLACK) + i) * axis->step;
	return i <= 2 * TICKS && *value <= axis->high + axis->step * SLACK;
}

void fl_panel_draw_axes(const struct fl_panel *panel, const char *x_name)
{
	char label[32];
	double value;

	for (int i = 0; tick(&panel->y, i, &value); i++) {
		fl_buffer_printf(panel->svg, "<path d='M0 %.1fh%d' stroke='%s'/>\n",
				 y_of(panel, value), WIDTH, i ? "#e6e6e6" : "#999");
		snprintf(label, sizeof(label), "%g", value);
		put_label(panel->svg, -8, y_of(panel, value) + 4, "end", label);
	}
	for (int i = 0; tick(&panel->x, i, &value); i++) {
		fl_buffer_printf(panel->svg, "<path d='M%.1f %dv5' stroke='#999'/>\n",
				 x_of(panel, value), HEIGHT);
		snprintf(label, sizeof(label), "%.8g", value);
		put_label(panel->svg, x_of(panel, value), HEIGHT + 19, "middle", label);
	}
	put_label(panel->svg, WIDTH / 2.0, HEIGHT + 38, "middle", x_name);
}

void fl_panel_open(struct fl_buffer *svg, size_t place, const char *name)
{
	fl_buffer_printf(svg,
			 "<g transform='translate(%zu %zu)'>\n"
			 "<text y='-16' font-size='14' font-weight='bold'>",
			 LEFT + place % 2 * COLUMN_STEP, TOP + place / 2 * ROW_STEP);
	put_text(svg, name, PANEL_NAME_MAX);
	fl_buffer_add_text(svg, "</text>\n");
}

void fl_panel_close(struct fl_buffer *svg)
{
	fl_buffer_add_text(svg, "</g>\n");
}

void fl_panel_put_note(struct fl_buffer *svg, const char *note)
{
	put_label(svg, WIDTH, -16, "end", note);
}

void fl_panel_draw_nothing(struct fl_buffer *svg, const char *why)
{
	fl_buffer_printf(svg, "<rect width='%d' height='%d' rx='4' fill='#f5f5f5'/>\n", WIDTH,
			 HEIGHT);
	put_label(svg, WIDTH / 2.0, HEIGHT / 2.0 + 4, "middle", why);
}

static void put_point(const struct fl_panel *panel, double x, double value)
{
	fl_buffer_printf(panel->svg, "%.1f,%.1f ", x_of(panel, x), y_of(panel, value));
}

void fl_panel_draw_band(const struct fl_panel *panel, const struct fl_curve *curve)
{
	fl_buffer_printf(panel->svg, "<polygon fill='%s' opacity='0.22' points='", panel->colour);
	for (size_t i = 0; i < curve->count; i++)
		put_point(panel, curve->points[i].x, curve->points[i].most);
	for (size_t i = curve->count; i-- > 0;)
		put_point(panel, curve->points[i].x, curve->points[i].least);
	fl_buffer_add_text(panel->svg, "'/>\n");
}

void fl_panel_draw_line(const struct fl_panel *panel, const struct fl_curve *curve)
{
	const struct fl_point *points = curve->points;

	fl_buffer_printf(panel->svg,
			 "<polyline fill='none' stroke='%s' stroke-width='1.8' "
			 "stroke-linejoin='round' points='",
			 panel->colour);
	for (size_t i = 0; i < curve->count; i++)
		put_point(panel, points[i].x, points[i].mean);
	fl_buffer_add_text(panel->svg, "'/>\n");
	for (size_t i = 0; curve->count <= DOTS_MAX && i < curve->count; i++)
		fl_buffer_printf(panel->svg, "<circle cx='%.1f' cy='%.1f' r='2.6' fill='%s'/>\n",
				 x_of(panel, points[i].x), y_of(panel, points[i].mean),
				 panel->colour);
}

void fl_panel_draw_bars(const struct fl_panel *panel, const uint64_t *bars, size_t count,
			size_t span)
{
	const double width = WIDTH * (double)span / (panel->x.high - panel->x.low);

	for (size_t i = 0; i < count; i++) {
		const double height = fmax(HEIGHT - y_of(panel, (double)bars[i]), 1.5);

		if (bars[i])
			fl_buffer_printf(
				panel->svg,
				"<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' fill='%s'/>\n",
				width * ((double)i + 0.08), HEIGHT - height, width * 0.84, height,
				panel->colour);
	}
}

void fl_chart_open(struct fl_buffer *svg, size_t panel_count)
{
	const int height = PAGE_MARGIN + (int)(panel_count + 1) / 2 * ROW_STEP;

	fl_buffer_printf(
		svg,
		"<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' "
		"viewBox='0 0 %d %d' font-family='sans-serif' font-size='12' fill='#222'>\n"
		"<rect width='100%%' height='100%%' fill='white'/>\n",
		PAGE_WIDTH, height, PAGE_WIDTH, height);
}

void fl_chart_put_title(struct fl_buffer *svg, const char *title)
{
	fl_buffer_printf(svg, "<text x='%d' y='44' font-size='18' font-weight='bold'>", LEFT);
	put_text(svg, title, TITLE_MAX);
	fl_buffer_add_text(svg, "</text>\n");
}

void fl_chart_put_legend(struct fl_buffer *svg, size_t place, const char *colour, const char *name)
{
	const size_t x = LEFT + place % LEGEND_COLUMNS * (PAGE_WIDTH - LEFT) / LEGEND_COLUMNS;
	const size_t y = 30 + place / LEGEND_COLUMNS * 20;

	fl_buffer_printf(svg,
			 "<path d='M%zu %zuh18' stroke='%s' stroke-width='4'/>\n"
			 "<text x='%zu' y='%zu'>",
			 x, y - 4, colour, x + 24, y);
	put_text(svg, name, LEGEND_NAME_MAX);
	fl_buffer_add_text(svg, "</text>\n");
}

void fl_chart_close(struct fl_buffer *svg)
{
	fl_buffer_add_text(svg, "</svg>\n");
}
