#include "base/text.h"

bool fl_text_starts(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool fl_text_ends(const char *text, const char *suffix)
{
	const size_t length = strlen(text), suffix_length = strlen(suffix);

	return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

size_t fl_utf8_decode(const char *text, size_t size, uint32_t *character)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;

	if (size == 0)
		return 0;
	*character = bytes[0];
	if (bytes[0] < 0x80)
		return 1;
	if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
		return 0;
	const size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
	uint32_t value = bytes[0] & (0x7fU >> length);

	if (length > size)
		return 0;
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		value = value << 6 | (bytes[i] & 0x3fU);
	}
	if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value < 0xe000))
		return 0;
	*character = value;
	return length;
}

void fl_utf8_add(struct fl_buffer *buffer, uint32_t character)
{
	static const uint32_t lead[] = { 0, 0xc0, 0xe0, 0xf0 };
	int following = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);

	fl_buffer_add_byte(buffer, (int)(lead[following] | character >> (6 * following)));
	while (following-- > 0)
		fl_buffer_add_byte(buffer, (int)(0x80 | (character >> (6 * following) & 0x3f)));
}

bool fl_utf8_valid(const char *text, size_t size)
{
	uint32_t character;

	for (size_t at = 0, length; at < size; at += length) {
		length = (unsigned char)text[at] < 0x80 ?
				 1 :
				 fl_utf8_decode(text + at, size - at, &character);
		if (length == 0)
			return false;
	}
	return true;
}

void fl_text_make_printable(char *text)
{
	const size_t size = strlen(text);
	uint32_t character;

	for (size_t at = 0; at < size;) {
		const size_t length = fl_utf8_decode(text + at, size - at, &character);

		if (length == 0 || fl_is_control(character))
			text[at++] = '?';
		else
			at += length;
	}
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
		/* In first place, a dot hides or climbs, and a dash makes an option. */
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
