#include "unit.h"

#include <math.h>
#include <stdlib.h>

#include "base/random.h"
#include "status/plot.h"

static const struct fl_named_keys no_keys;

static struct fl_buffer draw(struct fl_plot plot)
{
	struct fl_buffer svg = { 0 };

	fl_plot_draw(&plot, 1, &no_keys, &svg);
	assert_non_null(svg.data);
	return svg;
}

static size_t occurrences(const struct fl_buffer *svg, const char *text)
{
	size_t count = 0;

	for (const char *at = svg->data; (at = strstr(at, text)); at++)
		count++;
	return count;
}

static void a_title_stays_text(void **state)
{
	struct fl_buffer svg = draw((struct fl_plot){ "<b>&\"\033\xff\xef\xbf\xbf\xc3\xa9" });

	assert_int_equal(occurrences(&svg, ">&#60;b&#62;&#38;&#34;???\xc3\xa9</text>"), 1);
	assert_int_equal(occurrences(&svg, "No rounds yet"), 3);
	fl_buffer_free(&svg);
}

static void values_land_where_the_axes_say(void **state)
{
	struct fl_plot_round rounds[] = { { 1, 0, { 4, NAN, NAN } }, { 2, 0, { 0, NAN, NAN } } };
	uint64_t usage[] = { 1, 0, 4, 0 };
	struct fl_buffer svg = draw((struct fl_plot){ "", rounds, 2, usage, FL_COUNT(usage) });

	assert_int_equal(occurrences(&svg, "points='92.5,0.0 277.5,190.0 '"), 1);
	assert_int_equal(occurrences(&svg, "No client has reported a metric"), 1);
	assert_int_equal(occurrences(&svg, ">1 of 5 never chosen<"), 1);
	assert_int_equal(occurrences(&svg, "height='47.5'"), 1);
	assert_int_equal(occurrences(&svg, "height='190.0'"), 1);
	fl_buffer_free(&svg);
}

static void several_plots_share_their_axes(void **state)
{
	struct fl_plot_round slow[] = { { 1, 50, { 4, NAN, 50 } }, { 2, 100, { 2, NAN, 50 } } };
	struct fl_plot_round fast[] = { { 1, 10, { 0, NAN, 10 } } };
	const struct fl_plot plots[] = { { "slow", slow, 2 },
					 { "a/long/way/down/\xc3\xa9/to/the/very/fast/<state>",
					   fast, 1 } };
	struct fl_buffer svg = { 0 };

	fl_plot_draw(plots, 2, &no_keys, &svg);
	assert_int_equal(occurrences(&svg, "points='92.5,0.0 277.5,95.0 '"), 1);
	assert_int_equal(occurrences(&svg, "points='185.0,0.0 370.0,95.0 '"), 1);
	assert_int_equal(occurrences(&svg, "points='37.0,190.0 '"), 1);
	assert_int_equal(occurrences(&svg, "No client has reported a metric"), 2);
	assert_int_equal(occurrences(&svg, ">.../to/the/very/fast/&#60;state&#62;<"), 1);
	fl_buffer_free(&svg);
}

static void seeds_make_one_line_in_a_band(void **state)
{
	struct fl_plot_round rounds[] = { { 1, 10, { 4 } },
					  { 2, 20, { 1 } },
					  { 3, 25, { 1 } },
					  { 1, 30, { 2 } },
					  { 2, 80, { 0 } } };
	const struct fl_plot plot = { "s*", rounds, FL_COUNT(rounds), .state_count = 2 };
	const struct fl_named_keys keys = { 1, &(struct fl_named_key){ "<f1>" } };
	struct fl_buffer svg = { 0 };

	fl_plot_draw(&plot, 1, &keys, &svg);
	assert_int_equal(occurrences(&svg, "points='61.7,47.5 185.0,166.2 308.3,142.5 '"), 1);
	assert_int_equal(
		occurrences(
			&svg,
			"'61.7,0.0 185.0,142.5 308.3,142.5 308.3,142.5 185.0,190.0 61.7,95.0 '"),
		1);
	/* By the clock, the line does not turn back when the slow seed ends. */
	assert_int_equal(occurrences(&svg, "points='148.0,47.5 370.0,166.2 370.0,142.5 '"), 1);
	assert_int_equal(occurrences(&svg, ">s* (2)<"), 1);
	assert_int_equal(occurrences(&svg, ">&#60;f1&#62;<"), 2);
	fl_buffer_free(&svg);
}

static void a_long_run_makes_a_small_file_that_keeps_its_spike(void **state)
{
	static struct fl_plot_round rounds[10000];

	for (size_t i = 0; i < FL_COUNT(rounds); i++)
		rounds[i] = (struct fl_plot_round){ i + 1, 0, { i == 5000 ? 500 : 1, 0.5, 2 } };

	struct fl_buffer svg = draw((struct fl_plot){ "", rounds, FL_COUNT(rounds) });

	assert_true(svg.size < 32768);
	assert_int_equal(occurrences(&svg, ">500</text>"), 1);
	assert_int_equal(occurrences(&svg, ",0.0 "), 1 + 3 * 182); /* The spike, and all times. */
	fl_buffer_free(&svg);
}

static void no_values_break_the_picture(void **state)
{
	static const double odd[] = { 0,     1,	     -1,      1 + 1e-15, 5e-324,   1e-299,
				      1e300, -1e300, 1.7e308, NAN,	 INFINITY, 0.1 };
	struct fl_random random = fl_random_stream(1, 0);

	for (int trial = 0; trial < 500; trial++) {
		const uint64_t first = fl_random_next(&random) >> (1 + trial % 63);
		uint64_t usage[] = { first, first % 7, first % 2 };
		struct fl_plot_round rounds[3];

		for (size_t i = 0; i < FL_COUNT(rounds); i++) {
			const double value = odd[fl_random_below(&random, FL_COUNT(odd))];

			rounds[i] = (struct fl_plot_round){ first + i,
							    fabs(value),
							    { value, -value, value } };
		}

		const struct fl_plot plots[] = { { "", rounds, 1 + (size_t)trial % 3, usage, 3 },
						 { "", rounds + 2, (size_t)trial % 2 } };
		struct fl_buffer svg = draw(plots[0]);

		fl_plot_draw(plots, 2, &no_keys, &svg);
		assert_int_equal(occurrences(&svg, "nan") + occurrences(&svg, "inf"), 0);
		assert_true(svg.size < 32768);
		fl_buffer_free(&svg);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_title_stays_text),
		cmocka_unit_test(values_land_where_the_axes_say),
		cmocka_unit_test(several_plots_share_their_axes),
		cmocka_unit_test(seeds_make_one_line_in_a_band),
		cmocka_unit_test(a_long_run_makes_a_small_file_that_keeps_its_spike),
		cmocka_unit_test(no_values_break_the_picture),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
