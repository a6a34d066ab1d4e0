/* What a trainer prints is anything at all, and must give its weight or else be doubted. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/random.h"
#include "flow/runner/request.h"
#include "flow/task/params.h"
#include "flow/task/report.h"
#include "flow/task/report_json.h"
#include "unit.h"

#define PICK(random, list) (list)[fl_random_below(random, FL_COUNT(list))]

/* Append a random JSON value, and the fields that it stands for under `key`. */
static void put_random_value(struct fl_buffer *json, struct fl_buffer *fields, const char *key,
			     unsigned depth, struct fl_random *random)
{
	static const char *const leaves[][2] = { { "12", "12" },
						 { "-1.50e-3", "-1.50e-3" },
						 { "NaN", "NaN" },
						 { "true", "true" },
						 { "null", NULL },
						 { "\"null\"", "null" },
						 { "\"a: [b], {c}\"", "a: [b], {c}" },
						 { "\"\\\\\\\" \\u00e9\"", "\\\" é" } };
	static const char *const blanks[] = { "", " ", "\r\n\t" };
	/* 0 is an object, 1 an array, and any other a leaf. */
	const uint64_t kind = !depth ? 0 : depth < 3 ? fl_random_below(random, 5) : 2;

	fl_buffer_add_text(json, PICK(random, blanks));
	if (kind >= 2) {
		const char *const *leaf = PICK(random, leaves);

		fl_buffer_add_text(json, leaf[0]);
		if (leaf[1])
			fl_put(fields, key, leaf[1]);
		return;
	}
	fl_buffer_add_byte(json, "{["[kind]);
	for (unsigned i = 0, count = (unsigned)fl_random_below(random, 4); i < count; i++) {
		char *inner = fl_format("%s%s%s%u", key, depth ? "_" : "", kind ? "" : "k", i);

		fl_buffer_add_text(json, i ? "," : "");
		if (!kind)
			fl_buffer_printf(json, "\"k%u\"%s:", i, PICK(random, blanks));
		put_random_value(json, fields, inner, depth + 1, random);
		free(inner);
	}
	fl_buffer_printf(json, "%s%c", PICK(random, blanks), "}]"[kind]);
}

static void json_gives_its_leaves_and_a_cut_object_is_refused(void **state)
{
	for (uint64_t seed = 0; seed < 2000; seed++) {
		struct fl_random random = fl_random_stream(seed, 0);
		struct fl_buffer json = { 0 }, wanted = { 0 }, got = { 0 };
		struct fl_error err;

		put_random_value(&json, &wanted, "", 0, &random);
		assert_int_equal(fl_report_flatten(&got, json.data, &err), FL_OK);
		assert_string_equal(fl_buffer_text(&got), fl_buffer_text(&wanted));

		const size_t least = strcspn(json.data, "{") + 1;

		fl_buffer_resize(&json, least + fl_random_below(&random, json.size - least));
		assert_int_equal(fl_report_flatten(&got, json.data, &err), FL_EDATA);
		fl_buffer_free(&json);
		fl_buffer_free(&wanted);
		fl_buffer_free(&got);
	}
}

static const char *const prefixes[] = { "",	"",	    "50%",   " 50%|## | 3/6 ",
					"....", "Report: ", "\033[K" };
static const char *const suffixes[] = {
	"", "", " loss=0.5", " size=4096", " (mean)", " note=\"open"
};

static bool has_weight(const struct fl_report_lines *lines, double weight)
{
	struct fl_buffer fields = { 0 };
	struct fl_error err;
	const bool has = fl_report_put(&fields, lines->last.text.data, &err) == FL_OK &&
			 fl_report_figure(fields.data, "samples") == weight;

	fl_buffer_free(&fields);
	return has;
}

static void a_report_among_logs_gives_its_weight_or_is_doubted(void **state)
{
	/* The last log only comes before the report. After a malformed one, it would be a report
	 * that follows a log, as far as anyone can tell. */
	static const char *const logs[] = {
		"epoch=1", "rss_mb=812 threads=4", "done", "{\"loss\": 1}", "size=7",
		"x=\"",	   "val=yes samples=5"
	};
	unsigned clean = 0;

	for (uint64_t seed = 0; seed < 5000; seed++) {
		struct fl_random random = fl_random_stream(seed, 1);
		struct fl_report_lines lines = { 0 };
		const uint64_t place = fl_random_below(&random, 3);
		char *report = fl_format("%ssamples=300%s", PICK(&random, prefixes),
					 PICK(&random, suffixes));

		for (uint64_t i = 0; i < 3; i++)
			fl_report_lines_add(
				&lines,
				i == place ? report :
					     logs[fl_random_below(&random,
								  FL_COUNT(logs) - (i > place))]);
		if (lines.last.text.data && !fl_report_lines_doubt(&lines)) {
			if (!has_weight(&lines, 300))
				fail_msg("seed %u: \"%s\" took the place of \"%s\"", (unsigned)seed,
					 lines.last.text.data, report);
			clean++;
		}
		fl_report_lines_free(&lines);
		free(report);
	}
	assert_in_range(clean, 200, 4000);
}

static void an_answer_gives_its_weight_or_is_doubted_or_refused(void **state)
{
	static const char *const answers[] = { "ticket=t1 samples=300", "samples=300 ticket=t1",
					       "{\"samples\": 300, \"ticket\": \"t1\"}" };
	unsigned clean = 0;

	for (uint64_t seed = 0; seed < 2000; seed++) {
		struct fl_random random = fl_random_stream(seed, 2);
		struct fl_attempt attempt = { .ticket = "t1", .output = "/t1/output" };
		char *line = fl_format("%s%s%s", PICK(&random, prefixes), PICK(&random, answers),
				       PICK(&random, suffixes));

		if (fl_request_take_answer(&attempt, line) && attempt.failure.code == FL_OK &&
		    !fl_report_lines_doubt(&attempt.lines)) {
			if (!has_weight(&attempt.lines, 300))
				fail_msg("\"%s\" was misread", line);
			clean++;
		}
		fl_report_lines_free(&attempt.lines);
		free(line);
	}
	assert_in_range(clean, 400, 1900);
}

static void parameters_that_pass_have_no_byte_that_a_shell_acts_on(void **state)
{
	unsigned passed = 0;

	for (uint64_t seed = 0; seed < 20000; seed++) {
		struct fl_random random = fl_random_stream(seed, 3);
		char line[] = "lr=\"0.125\" to=a/b", room[FL_PARAMS_SIZE_MAX + 1];
		struct fl_record params;
		struct fl_error err;

		for (int i = 0; i < 2; i++)
			line[fl_random_below(&random, sizeof(line) - 1)] =
				(char)(1 + fl_random_below(&random, 127));
		if (fl_params_split(&params, room, line, &err) != FL_OK)
			continue;
		passed++;
		for (size_t i = 0; i < params.count; i++) {
			assert_null(
				strpbrk(params.fields[i].key, " \t\n\"'`$\\;&|<>()*?[]{}~#!=-./"));
			assert_null(
				strpbrk(params.fields[i].value, " \t\n\"'`$\\;&|<>()*?[]{}~#!="));
		}
	}
	assert_in_range(passed, 500, 10000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(json_gives_its_leaves_and_a_cut_object_is_refused),
		cmocka_unit_test(a_report_among_logs_gives_its_weight_or_is_doubted),
		cmocka_unit_test(an_answer_gives_its_weight_or_is_doubted_or_refused),
		cmocka_unit_test(parameters_that_pass_have_no_byte_that_a_shell_acts_on),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
