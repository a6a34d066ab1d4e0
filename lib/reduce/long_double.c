#include "reduce/long_double.h"

#include <float.h>
#include <math.h>

#include "base/text.h"
#include "reduce/tile.h"

/* x86 pads 10 bytes to 16, and the padding must not show what was in memory. */
#define VALUE_SIZE (LDBL_MANT_DIG == 64 ? 10 : sizeof(long double))

static bool fold(const struct fl_tile *tile, long double (*combine)(long double, long double))
{
	for (size_t half = 0; half < tile->count; half += 2) {
		char *out = (char *)tile->out + half * sizeof(double);
		long double result = 0, value = 0;

		for (size_t row = 0; row < tile->n; row++) {
			memcpy(&value, fl_tile_element(tile, row, half), VALUE_SIZE);
			result = row ? combine(result, value) : value;
		}
		memset(out, 0, FL_LONG_DOUBLE_SIZE);
		memcpy(out, &result, VALUE_SIZE);
	}
	return true;
}

static long double add(long double a, long double b)
{
	return a + b;
}

static long double lesser(long double a, long double b)
{
	return isnan(a) || a < b ? a : b;
}

static long double greater(long double a, long double b)
{
	return isnan(a) || a > b ? a : b;
}

static bool sum(const struct fl_tile *tile, struct fl_fault *fault)
{
	return fold(tile, add);
}

static bool min(const struct fl_tile *tile, struct fl_fault *fault)
{
	return fold(tile, lesser);
}

static bool max(const struct fl_tile *tile, struct fl_fault *fault)
{
	return fold(tile, greater);
}

const struct fl_rule *fl_long_double_rule(const char *name)
{
	static const struct fl_rule rules[] = {
		{ "sum", sum, FL_RULE_TAKES_NAN },
		{ "min", min, FL_RULE_TAKES_NAN },
		{ "max", max, FL_RULE_TAKES_NAN },
	};

	for (size_t i = 0; i < FL_COUNT(rules) && sizeof(long double) == FL_LONG_DOUBLE_SIZE; i++)
		if (fl_text_is(name, rules[i].name))
			return &rules[i];
	return NULL;
}
