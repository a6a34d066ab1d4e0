#include "status/plot.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"

#define BARS_MAX 40

struct quantity {
	const char *name, *if_empty;
	size_t index; /* In a round's values. */
	bool starts_at_zero;
};

static const struct quantity usual[] = {
	{ "Loss", "No client has reported a loss", 0 },
	{ "Metric", "No client has reported a metric", 1 },
	{ "Round time (s)", "No round has been timed", 2, true },
};

/* Okabe and Ito's palette, which the colour-blind can tell apart, with grey for its yellow. */
static const char *const colours[FL_PLOTS_MAX] = { "#d55e00", "#0072b2", "#009e73", "#cc79a7",
						   "#e69f00", "#56b4e9", "#000000", "#999999" };

/* What a panel shows. */
struct content {
	struct quantity quantity;
	bool is_by_clock;
};

static void add_stretch(struct fl_curve *curve, const struct fl_plot_round *rounds, size_t count,
			struct content content)
{
	struct fl_point point = { .least = INFINITY, .most = -INFINITY };
	double known = 0;

	for (const struct fl_plot_round *round = rounds; round < rounds + count; round++) {
		const double value = round->values[content.quantity.index];
		const double x = content.is_by_clock ? round->clock : (double)round->number;

		if (!(fabs(value) <= FL_CHART_VALUE_MAX && x >= 0 && x <= FL_CHART_VALUE_MAX))
			continue;
		known++;
		point.x += (x - point.x) / known;
		point.mean += (value - point.mean) / known;
		point.least = fmin(point.least, value);
		point.most = fmax(point.most, value);
		curve->last = value;
	}
	if (known == 0)
		return;
	if (curve->count) /* The mean clock falls when a slow seed ends before the others. */
		point.x = fmax(point.x, curve->points[curve->count - 1].x);
	curve->points[curve->count++] = point;
	curve->least = fmin(curve->least, point.least);
	curve->most = fmax(curve->most, point.most);
	curve->is_averaged |= known > 1;
}

/* The end of the rounds from `start` that have its number, which come one from each state. */
static size_t skip_number(const struct fl_plot *plot, size_t start)
{
	size_t end = start;

	while (end < plot->round_count && plot->rounds[end].number == plot->rounds[start].number)
		end++;
	return end;
}

static void gather(struct fl_curve *curve, const struct fl_plot *plot, struct content content)
{
	size_t numbers = 0;

	for (size_t i = 0; i < plot->round_count; i = skip_number(plot, i))
		numbers++;

	const size_t stretch = (numbers + FL_CHART_POINTS_MAX - 1) / FL_CHART_POINTS_MAX;

	*curve = (struct fl_curve){ .least = INFINITY, .most = -INFINITY };
	for (size_t start = 0, end = 0; start < plot->round_count; start = end) {
		for (size_t i = 0; i < stretch; i++)
			end = skip_number(plot, end);
		add_stretch(curve, plot->rounds + start, end - start, content);
	}
}

/* Gather each plot's curve, and draw axes that hold them all. False if they have no points. */
static bool lay_out(struct fl_panel *panel, struct fl_curve *curves, const struct fl_plot *plots,
		    size_t count, struct content content)
{
	double first = INFINITY, last = 0, latest = 0, least = INFINITY, most = -INFINITY;

	for (size_t i = 0; i < count; i++) {
		gather(&curves[i], &plots[i], content);
		least = fmin(least, curves[i].least);
		most = fmax(most, curves[i].most);
		for (size_t k = 0; k < curves[i].count; k++)
			latest = fmax(latest, curves[i].points[k].x);
		if (plots[i].round_count) {
			first = fmin(first, (double)plots[i].rounds[0].number);
			last = fmax(last, (double)plots[i].rounds[plots[i].round_count - 1].number);
		}
	}
	if (least > most) {
		fl_panel_draw_nothing(panel->svg,
				      first > last ? "No rounds yet" : content.quantity.if_empty);
		return false;
	}
	panel->x = content.is_by_clock ? fl_value_axis(0, latest, 0) : fl_count_axis(first, last);
	panel->y = fl_value_axis(content.quantity.starts_at_zero ? fmin(0, least) : least, most, 0);
	fl_panel_draw_axes(panel, content.is_by_clock ? "clock (s)" : "round");
	return true;
}

static void draw_one(struct fl_buffer *svg, size_t place, const struct fl_plot *plot,
		     struct quantity quantity)
{
	struct fl_panel panel = { svg, colours[place] };
	struct fl_curve curve;
	char note[64];

	fl_panel_open(svg, place, quantity.name);
	if (lay_out(&panel, &curve, plot, 1, (struct content){ quantity })) {
		snprintf(note, sizeof(note), "%slast %.4g",
			 curve.is_averaged ? "mean and range; " : "", curve.last);
		fl_panel_put_note(svg, note);
		if (curve.is_averaged)
			fl_panel_draw_band(&panel, &curve);
		fl_panel_draw_line(&panel, &curve);
	}
	fl_panel_close(svg);
}

static void draw_several(struct fl_buffer *svg, size_t place, const struct fl_plot *plots,
			 size_t count, struct content content)
{
	struct fl_curve curves[FL_PLOTS_MAX];
	struct fl_panel panel = { svg };

	fl_panel_open(svg, place, content.quantity.name);

	const size_t drawn = lay_out(&panel, curves, plots, count, content) ? count : 0;
	bool has_bands = false;

	for (size_t i = 0; i < drawn; i++)
		if (plots[i].state_count > 1) {
			panel.colour = colours[i];
			fl_panel_draw_band(&panel, &curves[i]);
			has_bands = true;
		}
	if (has_bands)
		fl_panel_put_note(svg, "mean and range");
	for (size_t i = 0; i < drawn; i++) {
		panel.colour = colours[i];
		fl_panel_draw_line(&panel, &curves[i]);
	}
	fl_panel_close(svg);
}

/* Bar i counts the clients that were chosen first + i * span times, or up to span - 1 more. */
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
	const struct fl_panel panel = {
		svg,
		"#8a63b8",
		fl_count_axis((double)histogram->first, (double)(end - 1)),
		fl_value_axis(0, (double)histogram->tallest, 1),
	};

	fl_panel_draw_axes(&panel, "times chosen");
	fl_panel_draw_bars(&panel, histogram->bars, histogram->count, histogram->span);
}

static void draw_usage(struct fl_buffer *svg, const uint64_t *usage, size_t end)
{
	struct histogram histogram;
	char note[96];

	while (end > 0 && usage[end - 1] == 0)
		end--;
	if (end <= 1) {
		fl_panel_draw_nothing(svg, usage ? "No client has been chosen" :
						   "The run's cohorts were compacted");
		return;
	}
	fill_bars(&histogram, usage, 1, end);
	snprintf(note, sizeof(note), "%" PRIu64 " of %" PRIu64 " never chosen", usage[0],
		 usage[0] + histogram.clients);
	fl_panel_put_note(svg, note);
	/* In a large fleet the bar of those never chosen would flatten all others. */
	if (usage[0] / 5 <= histogram.tallest)
		fill_bars(&histogram, usage, 0, end);
	draw_bars(svg, &histogram);
}

static struct quantity quantity_at(const struct fl_named_keys *keys, size_t index)
{
	if (!keys->count)
		return usual[index];
	return (struct quantity){ keys->items[index].name, "No closed round has a number for it",
				  index };
}

static void draw_state(struct fl_buffer *svg, const struct fl_plot *plot,
		       const struct fl_named_keys *keys)
{
	const size_t count = keys->count ? keys->count : FL_COUNT(usual);

	fl_chart_open(svg, count + !keys->count);
	fl_chart_put_title(svg, plot->title);
	for (size_t i = 0; i < count; i++)
		draw_one(svg, i, plot, quantity_at(keys, i));
	if (keys->count)
		return;
	fl_panel_open(svg, count, "Clients");
	draw_usage(svg, plot->usage, plot->usage_count);
	fl_panel_close(svg);
}

/* The legend shows only the end of a long title, so drop an ending that all titles share. */
static void draw_legend(struct fl_buffer *svg, const struct fl_plot *plots, size_t count)
{
	const char *ending = strrchr(plots->title, '*');

	for (size_t i = 0; i < count && ending; i++)
		if (plots[i].state_count <= 1 || !fl_text_ends(plots[i].title, ending))
			ending = NULL;
	for (size_t i = 0; i < count; i++) {
		const size_t length = strlen(plots[i].title) - (ending ? strlen(ending + 1) : 0);
		char *name = plots[i].state_count <= 1 ?
				     fl_strdup(plots[i].title) :
				     fl_format("%.*s (%zu)", (int)length, plots[i].title,
					       plots[i].state_count);

		fl_chart_put_legend(svg, i, colours[i], name);
		free(name);
	}
}

/* A named key has a row of panels. The loss and the metric have a column each. */
static void draw_comparison(struct fl_buffer *svg, const struct fl_plot *plots, size_t count,
			    const struct fl_named_keys *keys)
{
	const size_t panels = keys->count ? 2 * keys->count : 4;

	fl_chart_open(svg, panels);
	draw_legend(svg, plots, count);
	for (size_t place = 0; place < panels; place++) {
		const size_t row = place / 2, column = place % 2;
		const struct content content = { quantity_at(keys, keys->count ? row : column),
						 keys->count ? column : row };

		draw_several(svg, place, plots, count, content);
	}
}

static int compare_numbers(const void *a, const void *b)
{
	const struct fl_plot_round *x = a, *y = b;

	return (x->number > y->number) - (x->number < y->number);
}

void fl_plot_draw(const struct fl_plot *plots, size_t count, const struct fl_named_keys *keys,
		  struct fl_buffer *svg)
{
	for (size_t i = 0; i < count; i++)
		if (plots[i].state_count > 1)
			qsort(plots[i].rounds, plots[i].round_count, sizeof(*plots[i].rounds),
			      compare_numbers);
	if (count == 1 && plots->state_count <= 1)
		draw_state(svg, plots, keys);
	else
		draw_comparison(svg, plots, count, keys);
	fl_chart_close(svg);
}
