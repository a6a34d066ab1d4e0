/* Decoding and checking UTF-8. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The length of the character that starts `text`, or 0 if that is not well-formed UTF-8. */
size_t fl_utf8_decode(const char *text, size_t size, uint32_t *character);
bool fl_utf8_valid(const char *text, size_t size);

/* The character that a UTF-16 surrogate and the code unit after it make, or 0 if they make none. */
static inline uint32_t fl_join_surrogates(uint32_t high, uint32_t low)
{
	if (high >= 0xdc00 || low < 0xdc00 || low >= 0xe000)
		return 0;
	return 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
}

static inline bool fl_is_control(uint32_t character)
{
	return character < 0x20 || (character >= 0x7f && character < 0xa0);
}

/* Overwrite control characters and broken UTF-8 with question marks. */
void fl_text_make_printable(char *text);
