#include "base/utf8.h"

#include <string.h>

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
