/* A condition of --where on the first line, and a value on the second. The value also goes to the
 * parsers of numbers. */
#include "record/where.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/number.h"
#include "harness.h"

/* The C library expands nested repeats, as it does for grep, so they can take any time. */
static bool may_take_long(const char *condition)
{
	const char *pattern = strchr(condition, '~');

	return pattern && (strlen(pattern) > 12 || strpbrk(pattern, "{\\"));
}

static void check_numbers(const char *text)
{
	char printed[FL_NUMBER_SIZE];
	double real, again, seconds;
	uint64_t whole;

	if (fl_parse_real(text, &real))
		expect(isfinite(real) && fl_parse_real(fl_print_real(printed, real), &again) &&
		       again == real && real == strtod(text, NULL));
	if (fl_parse_count(text, &whole))
		expect(whole <= (uint64_t)1 << 53 && (double)whole == strtod(text, NULL));
	if (fl_parse_u64(text, &whole))
		expect(whole == strtoull(text, NULL, 10));
	if (fl_parse_time(text, &seconds))
		expect(seconds >= 0 && isfinite(seconds));
	if (fl_parse_size(text, &whole))
		expect((double)whole >= floor(strtod(text, NULL)));
}

static void check_condition(const char *text, const char *value)
{
	struct fl_condition condition;
	char printed[FL_NUMBER_SIZE];
	double number;

	if (may_take_long(text) ||
	    !is_accepted(fl_condition_parse(&condition, text, &error), "--where"))
		return;

	const bool passes = fl_condition_test(&condition, value);

	if (fl_parse_real(value, &number)) {
		const bool as_number = fl_condition_test_number(&condition, number);

		expect(as_number == fl_condition_test(&condition, fl_print_real(printed, number)));
		expect(as_number == passes || !condition.is_number);
	}
	expect(fl_condition_test(&condition, NULL) == fl_condition_test_number(&condition, NAN));
	fl_condition_free(&condition);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *value = fl_strndup((const char *)data, size), *condition = strsep(&value, "\n");

	check_condition(condition, value ? value : "");
	check_numbers(value ? value : "");
	free(condition);
	return 0;
}
