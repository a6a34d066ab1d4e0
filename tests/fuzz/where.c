/* A condition of --where on the first line, and a value on the second. The value also goes to the
 * parsers of numbers. */
#include "record/where.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/number.h"
#include "harness.h"
#include "record/reader.h"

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
	static const struct fl_key keys[] = { { "id", FL_ID_ALIASES }, { 0 } };
	struct fl_condition condition;

	if (may_take_long(text) ||
	    !is_accepted(fl_condition_parse(&condition, text, keys, &error), "--where"))
		return;
	expect(fl_condition_test(&condition, NULL) == fl_condition_test(&condition, ""));
	if (condition.comparison == FL_EQUAL) {
		const bool is_equal = fl_condition_test(&condition, value);

		expect(fl_condition_test(&condition, condition.value));
		condition.comparison = FL_UNEQUAL;
		expect(fl_condition_test(&condition, value) != is_equal);
	} else if (fl_condition_test(&condition, value)) {
		expect(*value || condition.comparison == FL_UNEQUAL);
	}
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
