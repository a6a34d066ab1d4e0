#include "base/number.h"

#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"

#define EXACT_LIMIT 9007199254740992.0 /* 2^53 */

/* A program that links libflpipe may have chosen a locale with decimal commas. */
static locale_t c_locale;

static void make_c_locale(void)
{
	c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

static locale_t get_c_locale(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, make_c_locale);
	return c_locale;
}

double fl_strtod(const char *text, char **end)
{
	return strtod_l(text, end, get_c_locale());
}

/* Up to 15 digits and a power of ten are both exact, so one division rounds correctly. */
static const char *scan_short_decimal(const char *text, double *value)
{
	uint64_t digits = 0, scale = 1;
	int count = 0;

	for (; *text >= '0' && *text <= '9' && count <= 15; text++, count++)
		digits = digits * 10 + (uint64_t)(*text - '0');
	if (*text == '.')
		for (text++; *text >= '0' && *text <= '9' && count <= 15; text++, count++) {
			digits = digits * 10 + (uint64_t)(*text - '0');
			scale *= 10;
		}
	if (count == 0 || count > 15 || *text == 'e' || *text == 'E')
		return NULL;
	*value = (double)digits / (double)scale;
	return text;
}

/* The end of the finite decimal number that starts `text`, or NULL. */
static const char *scan_real(const char *text, double *value)
{
	const char *short_end = scan_short_decimal(text, value);
	char *end;

	if (short_end)
		return short_end;
	*value = fl_strtod(text, &end);
	if (end == text || end > text + strspn(text, "0123456789+-.eE") || !isfinite(*value))
		return NULL;
	return end;
}

bool fl_parse_real(const char *text, double *value)
{
	const char *end = scan_real(text, value);

	return end && *end == '\0';
}

bool fl_parse_u64(const char *text, uint64_t *value)
{
	*value = 0;
	do {
		if (*text < '0' || *text > '9' || __builtin_mul_overflow(*value, 10, value) ||
		    __builtin_add_overflow(*value, (uint64_t)(*text - '0'), value))
			return false;
	} while (*++text);
	return true;
}

bool fl_parse_count(const char *text, uint64_t *value)
{
	double real;

	if (fl_parse_u64(text, value))
		return *value <= (uint64_t)EXACT_LIMIT;
	if (!fl_parse_real(text, &real) || real < 0 || real > EXACT_LIMIT)
		return false;
	*value = (uint64_t)real;
	return (double)*value == real;
}

bool fl_parse_time(const char *text, double *seconds)
{
	static const struct {
		const char *name;
		double times, over;
	} units[] = { { "", 1, 1 },   { "s", 1, 1 },	{ "ms", 1, 1000 },
		      { "m", 60, 1 }, { "h", 3600, 1 }, { "d", 86400, 1 } };
	const char *unit = scan_real(text, seconds);

	for (size_t i = 0; unit && i < FL_COUNT(units); i++)
		if (strcmp(unit, units[i].name) == 0) {
			*seconds = *seconds * units[i].times / units[i].over;
			return *seconds >= 0 && isfinite(*seconds);
		}
	return false;
}

bool fl_parse_size(const char *text, uint64_t *bytes)
{
	static const char units[] = "kmgt";
	double size;
	const char *unit = scan_real(text, &size);

	if (!unit)
		return false;
	if (*unit) {
		const char *found = strchr(units, *unit | 0x20);

		if (!found || unit[1])
			return false;
		size = floor(size * (double)(1ULL << (10 * (found - units + 1))));
	}
	if (size < 0 || size > EXACT_LIMIT)
		return false;
	*bytes = (uint64_t)size;
	return (double)*bytes == size;
}

bool fl_parse_yes(const char *text, bool *yes)
{
	static const char *const pairs[] = { "no", "yes", "false", "true", "off", "on",	 "n",
					     "y",  "f",	  "t",	   "0",	   "1",	  "0.0", "1.0" };

	for (size_t i = 0; i < FL_COUNT(pairs); i++)
		if (strcasecmp_l(text, pairs[i], get_c_locale()) == 0) {
			*yes = i % 2;
			return true;
		}
	return false;
}

char *fl_print_u64(char text[FL_NUMBER_SIZE], uint64_t value)
{
	size_t length = 1;

	for (uint64_t rest = value; rest >= 10; rest /= 10)
		length++;
	text[length] = '\0';
	for (; length-- > 0; value /= 10)
		text[length] = (char)('0' + value % 10);
	return text;
}

char *fl_print_real(char text[FL_NUMBER_SIZE], double value)
{
	if (!signbit(value) && value < EXACT_LIMIT && (double)(uint64_t)value == value)
		return fl_print_u64(text, (uint64_t)value);

	locale_t previous = uselocale(get_c_locale());

	for (int digits = 15; digits <= 17; digits++) {
		snprintf(text, FL_NUMBER_SIZE, "%.*g", digits, value);
		if (fl_strtod(text, NULL) == value)
			break;
	}
	uselocale(previous);
	return text;
}
