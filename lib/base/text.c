#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>

bool fl_text_starts(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool fl_text_ends(const char *text, const char *suffix)
{
	const size_t length = strlen(text), suffix_length = strlen(suffix);

	return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

void fl_utf8_add(struct fl_buffer *buffer, uint32_t character)
{
	static const uint32_t lead[] = { 0, 0xc0, 0xe0, 0xf0 };
	int following = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);

	fl_buffer_add_byte(buffer, (int)(lead[following] | character >> (6 * following)));
	while (following-- > 0)
		fl_buffer_add_byte(buffer, (int)(0x80 | (character >> (6 * following) & 0x3f)));
}

static bool is_digit(char byte)
{
	return byte >= '0' && byte <= '9';
}

/* Compare the numbers at *a and *b, and step past both. */
static int compare_digits(const char **a, const char **b)
{
	int first_difference = 0;

	while (**a == '0')
		++*a;
	while (**b == '0')
		++*b;
	for (; is_digit(**a) && is_digit(**b); ++*a, ++*b)
		if (!first_difference)
			first_difference = **a - **b;
	if (is_digit(**a) != is_digit(**b))
		return is_digit(**a) ? 1 : -1;
	return first_difference;
}

int fl_natural_compare(const char *a, const char *b)
{
	const char *x = a, *y = b;

	while (*x || *y) {
		const int order = is_digit(*x) && is_digit(*y) ?
					  compare_digits(&x, &y) :
					  (unsigned char)*x++ - (unsigned char)*y++;

		if (order)
			return order;
	}
	return strcmp(a, b); /* 007 and 7 are two ids. */
}

enum fl_code fl_id_check(const char *id, struct fl_error *err)
{
	const size_t size = strlen(id);
	uint32_t character;

	if (size == 0)
		return fl_fail(err, FL_EDATA, "the id is empty");
	if (size > FL_ID_MAX)
		return fl_fail(err, FL_EDATA, "the id %.20s... has %zu bytes; the limit is %d", id,
			       size, FL_ID_MAX);
	for (size_t at = 0, length; at < size; at += length) {
		length = fl_utf8_decode(id + at, size - at, &character);
		if (length == 0)
			return fl_fail(err, FL_EDATA, "the id %s is not UTF-8", id);
		if (fl_is_control(character))
			return fl_fail(err, FL_EDATA, "the id %s has a control character", id);
	}
	return FL_OK;
}

static void add_path_name(struct fl_buffer *path, const char *value)
{
	for (const char *at = value; *at; at++) {
		const unsigned char byte = (unsigned char)*at;
		const bool letter = (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
		/* A leading dot would hide the file or mean "..", and a dash make an option. */
		const bool mark = byte == '_' || (at != value && (byte == '.' || byte == '-'));

		if (letter || mark || is_digit(*at) || byte >= 0x80)
			fl_buffer_add_byte(path, byte);
		else
			fl_buffer_printf(path, "%%%02X", byte);
	}
}

char *fl_path_expand(const char *pattern, const char *placeholder, const char *value)
{
	struct fl_buffer path = { 0 };
	const char *found;

	while ((found = strstr(pattern, placeholder))) {
		fl_buffer_add(&path, pattern, (size_t)(found - pattern));
		add_path_name(&path, value);
		pattern = found + strlen(placeholder);
	}
	fl_buffer_add_text(&path, pattern);
	return path.data;
}

void fl_percent_decode(struct fl_buffer *out, const char *text, size_t size)
{
	for (const char *at = text; at < text + size; at++)
		if (*at == '%' && isxdigit((unsigned char)at[1]) &&
		    isxdigit((unsigned char)at[2])) {
			fl_buffer_add_byte(out, (int)strtol((char[]){ at[1], at[2], 0 }, NULL, 16));
			at += 2;
		} else {
			fl_buffer_add_byte(out, *at);
		}
}
