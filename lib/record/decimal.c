#include "record/decimal.h"

#include <stddef.h>
#include <string.h>

#include "base/text.h"

static size_t count_digits(const char *text)
{
	size_t count = 0;

	while (text[count] >= '0' && text[count] <= '9')
		count++;
	return count;
}

/* The size in bytes of the thousands mark that starts `text`, or 0. `decimal` is never one. */
static size_t thousands_mark_size(const char *text, char decimal)
{
	/* No-break space, narrow no-break space, and the apostrophe of Switzerland. */
	static const char *const wide[] = { "\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x99" };

	for (size_t i = 0; (unsigned char)*text >= 0x80 && i < FL_COUNT(wide); i++)
		if (fl_text_starts(text, wide[i]))
			return strlen(wide[i]);
	return *text != decimal && (*text == ',' || *text == '.' || *text == ' ' || *text == '\'');
}

static bool is_exponent(const char *text)
{
	if (*text != 'e' && *text != 'E')
		return false;
	text += 1 + (text[1] == '+' || text[1] == '-');
	return *text && !text[count_digits(text)];
}

static bool reads_with(const char *text, char decimal)
{
	const size_t leading = count_digits(text);
	const char *at = text + leading;
	bool is_grouped = false;

	for (size_t mark; (mark = thousands_mark_size(at, decimal)); at += mark + 3) {
		if (leading < 1 || leading > 3 || *text == '0' || count_digits(at + mark) != 3)
			return false;
		is_grouped = true;
	}
	if (*at == decimal && count_digits(at + 1))
		at += 1 + count_digits(at + 1);
	return !*at || (!is_grouped && is_exponent(at));
}

/* The commonest case by far: a point, then digits that cannot be a thousands group of three. */
static bool is_plain_fraction(const char *text)
{
	const size_t digits = *text == '.' ? count_digits(text + 1) : 0;

	return digits > 0 && digits != 3 && !text[1 + digits];
}

unsigned fl_decimal_marks(const char *text)
{
	text += *text == '-' || *text == '+';

	const char *after_digits = text + count_digits(text);

	if (!*after_digits || is_exponent(after_digits))
		return 0;
	if (is_plain_fraction(after_digits))
		return FL_MARK_POINT;
	return (reads_with(text, '.') ? FL_MARK_POINT : 0) |
	       (reads_with(text, ',') ? FL_MARK_COMMA : 0);
}

void fl_decimal_rewrite(char *text, enum fl_marks mark)
{
	const char decimal = mark == FL_MARK_COMMA ? ',' : '.';
	char *to = text + count_digits(text);

	if (decimal == '.' && is_plain_fraction(to))
		return;
	for (const char *from = to; *from;) {
		const size_t skipped = thousands_mark_size(from, decimal);

		if (!skipped)
			*to++ = (char)(*from == decimal ? '.' : *from);
		from += skipped ? skipped : 1;
	}
	*to = '\0';
}

enum fl_code fl_decimal_refuse(const char *key, const char *text, struct fl_error *err)
{
	const int whole = (int)strcspn(text, ".,");
	const char *rest = text + whole + 1;

	return fl_fail(err, FL_EDATA, "%s: %s is ambiguous; write %.*s%s or %.*s.%s0", key, text,
		       whole, text, rest, whole, text, rest);
}
