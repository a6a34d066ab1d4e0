#include "select/plot.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/maths.h"
#include "base/memory.h"
#include "base/text.h"

/* In pixels. The page has two rows of two panels, and a panel's size is that of its frame. */
enum {
	PAGE_WIDTH = 960,
	PAGE_HEIGHT = 660,
	WIDTH = 370,
	HEIGHT = 190
};
enum {
	LEFT = 84,
	TOP = 104,
	COLUMN_STEP = 466,
	ROW_STEP = 296
};
enum {
	POINTS_MAX = WIDTH / 2,
	DOTS_MAX = 50,
	BARS_MAX = 40,
	TICKS = 5,
	TITLE_MAX = 70
};

#define VALUE_MAX 1e300 /* So that no range overflows. */
#define SLACK 1e-6 /* Of a step, for rounding errors. */
#define GREY "#666"

struct axis {
	double low, high, step;
};

struct panel {
	struct fl_buffer *svg;
	const char *colour;
	struct axis x, y;
};

/* A series, in as many stretches of rounds as the panel can show. */
struct series {
	size_t count;
	struct point {
		double round, mean, least, most;
	} points[POINTS_MAX];
	double least, most, last;
	bool is_averaged;
};

/* XML has no way to write control characters, U+FFFE or U+FFFF. */
static void put_escaped(struct fl_buffer *svg, const char *text)
{
	size_t size = strlen(text);

	for (int count = 0; size > 0 && count < TITLE_MAX; count++) {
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
	fl_buffer_add_text(svg, size > 0 ? "..." : "");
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

/* An axis that ends on ticks, which are at least `least_step` apart. */
static struct axis value_axis(double low, double high, double least_step)
{
	const double size = fmax(fabs(low), fabs(high));

	if (size < 1 / VALUE_MAX) {
		low = 0;
		high = 1;
	} else if (high - low < size * 1e-4) { /* The labels could not tell the ticks apart. */
		low -= size / 10;
		high += size / 10;
	}

	const double step = fmax(round_step(high - low), least_step);

	return (struct axis){ floor(low / step + SLACK) * step, ceil(high / step - SLACK) * step,
			      step };
}

/* An axis of whole numbers, with half a unit to spare at each end. */
static struct axis count_axis(double first, double last)
{
	return (struct axis){ first - 0.5, last + 0.5, fmax(round_step(last - first + 1), 1) };
}

static double along(const struct axis *axis, double value)
{
	return axis->high > axis->low ? (value - axis->low) / (axis->high - axis->low) : 0.5;
}

static double x_of(const struct panel *panel, double value)
{
	return WIDTH * along(&panel->x, value);
}

static double y_of(const struct panel *panel, double value)
{
	return HEIGHT * fmax(1 - along(&panel->y, value), 0);
}

/* Whether the axis has a tick number `i`, and where. */
static bool tick(const struct axis *axis, int i, double *value)
{
	*value = (ceil(axis->low / axis->step - SLACK) + i) * axis->step;
	return i <= 2 * TICKS && *value <= axis->high + axis->step * SLACK;
}

static void draw_axes(const struct panel *panel, const char *x_name)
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

static void open_panel(struct fl_buffer *svg, int place, const char *name)
{
	fl_buffer_printf(svg,
			 "<g transform='translate(%d %d)'>\n"
			 "<text y='-16' font-size='14' font-weight='bold'>%s</text>\n",
			 LEFT + place % 2 * COLUMN_STEP, TOP + place / 2 * ROW_STEP, name);
}

static void put_note(struct fl_buffer *svg, const char *note)
{
	put_label(svg, WIDTH, -16, "end", note);
}

static void draw_nothing(struct fl_buffer *svg, const char *why)
{
	fl_buffer_printf(svg, "<rect width='%d' height='%d' rx='4' fill='#f5f5f5'/>\n", WIDTH,
			 HEIGHT);
	put_label(svg, WIDTH / 2.0, HEIGHT / 2.0 + 4, "middle", why);
}

typedef double figure_of(const struct fl_plot_round *round);

static void add_stretch(struct series *series, const struct fl_plot_round *rounds, size_t count,
			figure_of *figure)
{
	struct point point = { .least = INFINITY, .most = -INFINITY };
	double known = 0;

	for (size_t i = 0; i < count; i++) {
		const double value = figure(&rounds[i]);

		if (!(fabs(value) <= VALUE_MAX))
			continue;
		known++;
		point.round += ((double)rounds[i].number - point.round) / known;
		point.mean += (value - point.mean) / known;
		point.least = fmin(point.least, value);
		point.most = fmax(point.most, value);
		series->last = value;
	}
	if (known == 0)
		return;
	series->points[series->count++] = point;
	series->least = fmin(series->least, point.least);
	series->most = fmax(series->most, point.most);
	series->is_averaged |= known > 1;
}

static void gather(struct series *series, const struct fl_plot *plot, figure_of *figure)
{
	const size_t stretch = (plot->round_count + POINTS_MAX - 1) / POINTS_MAX;

	*series = (struct series){ .least = INFINITY, .most = -INFINITY };
	for (size_t i = 0; i < plot->round_count; i += stretch)
		add_stretch(series, plot->rounds + i, FL_MIN(stretch, plot->round_count - i),
			    figure);
}

static void put_point(const struct panel *panel, double round, double value)
{
	fl_buffer_printf(panel->svg, "%.1f,%.1f ", x_of(panel, round), y_of(panel, value));
}

/* The extremes of each stretch, so that no spike is averaged away. */
static void draw_band(const struct panel *panel, const struct series *series)
{
	fl_buffer_printf(panel->svg, "<polygon fill='%s' opacity='0.22' points='", panel->colour);
	for (size_t i = 0; i < series->count; i++)
		put_point(panel, series->points[i].round, series->points[i].most);
	for (size_t i = series->count; i-- > 0;)
		put_point(panel, series->points[i].round, series->points[i].least);
	fl_buffer_add_text(panel->svg, "'/>\n");
}

static void draw_line(const struct panel *panel, const struct series *series)
{
	const struct point *points = series->points;

	fl_buffer_printf(panel->svg,
			 "<polyline fill='none' stroke='%s' stroke-width='1.8' "
			 "stroke-linejoin='round' points='",
			 panel->colour);
	for (size_t i = 0; i < series->count; i++)
		put_point(panel, points[i].round, points[i].mean);
	fl_buffer_add_text(panel->svg, "'/>\n");
	for (size_t i = 0; series->count <= DOTS_MAX && i < series->count; i++)
		fl_buffer_printf(panel->svg, "<circle cx='%.1f' cy='%.1f' r='2.6' fill='%s'/>\n",
				 x_of(panel, points[i].round), y_of(panel, points[i].mean),
				 panel->colour);
}

static double loss_of(const struct fl_plot_round *round)
{
	return round->loss;
}

static double metric_of(const struct fl_plot_round *round)
{
	return round->metric;
}

static double seconds_of(const struct fl_plot_round *round)
{
	return round->seconds;
}

static const struct chart {
	const char *name, *colour, *if_empty;
	figure_of *figure;
	bool starts_at_zero;
} charts[] = {
	{ "Loss", "#d55e00", "No client has reported a loss", loss_of },
	{ "Metric", "#0072b2", "No client has reported a metric", metric_of },
	{ "Round time (s)", "#009e73", "No round has been timed", seconds_of, true },
};

static void draw_chart(struct fl_buffer *svg, const struct fl_plot *plot, const struct chart *chart)
{
	struct series series;
	char note[64];

	gather(&series, plot, chart->figure);
	if (series.count == 0) {
		draw_nothing(svg, plot->round_count ? chart->if_empty : "No rounds yet");
		return;
	}

	const struct panel panel = {
		svg,
		chart->colour,
		count_axis((double)plot->rounds[0].number,
			   (double)plot->rounds[plot->round_count - 1].number),
		value_axis(chart->starts_at_zero ? fmin(0, series.least) : series.least,
			   series.most, 0),
	};

	snprintf(note, sizeof(note), "%slast %.4g", series.is_averaged ? "mean and range; " : "",
		 series.last);
	put_note(svg, note);
	draw_axes(&panel, "round");
	if (series.is_averaged)
		draw_band(&panel, &series);
	draw_line(&panel, &series);
}

/* Bar i counts the clients chosen from first + i * span times on. */
struct histogram {
	size_t first, span, count;
	uint64_t bars[BARS_MAX], tallest, clients;
};

static void fill_bars(struct histogram *histogram, const uint64_t *usage, size_t first, size_t end)
{
	*histogram = (struct histogram){ first, (end - first + BARS_MAX - 1) / BARS_MAX };
	for (size_t times = first; times < end; times++) {
		uint64_t *bar = &histogram->bars[(times - first) / histogram->span];

		*bar += usage[times];
		histogram->clients += usage[times];
		histogram->tallest = FL_MAX(histogram->tallest, *bar);
		histogram->count = (size_t)(bar - histogram->bars) + 1;
	}
}

static void draw_bars(struct fl_buffer *svg, const struct histogram *histogram)
{
	const size_t end = histogram->first + FL_MAX(histogram->count * histogram->span, 5);
	const struct panel panel = {
		svg,
		"#8a63b8",
		count_axis((double)histogram->first, (double)(end - 1)),
		value_axis(0, (double)histogram->tallest, 1),
	};
	const double width = WIDTH * (double)histogram->span / (double)(end - histogram->first);

	draw_axes(&panel, "times chosen");
	for (size_t i = 0; i < histogram->count; i++) {
		const double height = fmax(HEIGHT - y_of(&panel, (double)histogram->bars[i]), 1.5);

		if (histogram->bars[i])
			fl_buffer_printf(
				svg,
				"<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' fill='%s'/>\n",
				width * ((double)i + 0.08), HEIGHT - height, width * 0.84, height,
				panel.colour);
	}
}

static void draw_usage(struct fl_buffer *svg, const uint64_t *usage, size_t end)
{
	struct histogram histogram;
	char note[96];

	while (end > 0 && usage[end - 1] == 0)
		end--;
	if (end <= 1) {
		draw_nothing(svg, "No client has been chosen");
		return;
	}
	fill_bars(&histogram, usage, 1, end);
	snprintf(note, sizeof(note), "%" PRIu64 " of %" PRIu64 " never chosen", usage[0],
		 usage[0] + histogram.clients);
	put_note(svg, note);
	/* In a large fleet the bar of those never chosen would flatten all others. */
	if (usage[0] / 5 <= histogram.tallest)
		fill_bars(&histogram, usage, 0, end);
	draw_bars(svg, &histogram);
}

void fl_plot_draw(const struct fl_plot *plot, struct fl_buffer *svg)
{
	const char *title = plot->title ? plot->title : "";

	fl_buffer_printf(
		svg,
		"<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' "
		"viewBox='0 0 %d %d' font-family='sans-serif' font-size='12' fill='#222'>\n"
		"<rect width='100%%' height='100%%' fill='white'/>\n"
		"<text x='%d' y='44' font-size='18' font-weight='bold'>",
		PAGE_WIDTH, PAGE_HEIGHT, PAGE_WIDTH, PAGE_HEIGHT, LEFT);
	put_escaped(svg, title);
	fl_buffer_add_text(svg, "</text>\n");
	for (size_t i = 0; i < FL_COUNT(charts); i++) {
		open_panel(svg, (int)i, charts[i].name);
		draw_chart(svg, plot, &charts[i]);
		fl_buffer_add_text(svg, "</g>\n");
	}
	open_panel(svg, FL_COUNT(charts), "Clients");
	draw_usage(svg, plot->usage, plot->usage_count);
	fl_buffer_add_text(svg, "</g>\n</svg>\n");
}
