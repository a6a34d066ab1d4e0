#include "record/source.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "record/record.h"

#define READ_SIZE ((size_t)64 << 10)
#define CHARACTER_MAX 4 /* Bytes, in every encoding here. */
#define BYTE_ORDER_MARK 0xfeff
/* Western words have few accents in a row. A longer run suggests another code page. */
#define NON_ASCII_RUN_MAX 3

enum fl_code fl_source_open(struct fl_source *source, const char *path, struct fl_error *err)
{
	*source = (struct fl_source){ .name = fl_input_name(path), .line = 1, .place = 1 };
	fl_buffer_reserve(&source->text, READ_SIZE);
	return fl_open_input(path, &source->fd, err);
}

void fl_source_close(struct fl_source *source)
{
	fl_close(&source->fd);
	fl_buffer_free(&source->raw);
	fl_buffer_free(&source->text);
}

static uint64_t count_newlines(const char *text, size_t size)
{
	uint64_t count = 0;

	for (size_t i = 0; i < size; i++)
		count += text[i] == '\n';
	return count;
}

/* Refuse the character that would be decoded next. */
static enum fl_code refuse(struct fl_source *source, const char *cause, struct fl_error *err)
{
	const struct fl_line rest = fl_source_rest(source);

	source->place = source->line + count_newlines(rest.text, rest.size);
	return fl_fail(err, FL_EDATA, "%s; save it as CSV or other text, in UTF-8", cause);
}

static enum fl_code sniff_encoding(struct fl_source *source, struct fl_error *err)
{
	static const struct {
		const char *magic, *cause;
	} binaries[] = {
		{ "PK\3\4", "this is a workbook or a zip archive" },
		{ "\xd0\xcf\x11\xe0", "this is a workbook" },
		{ "\x1f\x8b", "this is compressed with gzip" },
		{ "PAR1\x15", "this is a Parquet file" },
	};
	const char *start = source->raw.data;
	const bool has_pair = source->raw.size >= 2;

	for (size_t i = 0; i < FL_COUNT(binaries); i++)
		if (fl_text_starts(start, binaries[i].magic))
			return refuse(source, binaries[i].cause, err);
	/* Unmarked UTF-16 shows by its NULs. Needing a newline rules out NUL-separated ids. */
	const bool has_line = memchr(start, '\n', source->raw.size) != NULL;

	if (fl_text_starts(start, "\xff\xfe") || (has_pair && has_line && start[0] && !start[1]))
		source->encoding = FL_ENCODING_UTF16LE;
	else if (fl_text_starts(start, "\xfe\xff") || (has_pair && has_line && !start[0]))
		source->encoding = FL_ENCODING_UTF16BE;
	else
		source->encoding = FL_ENCODING_ASCII;
	return FL_OK;
}

static bool is_utf16(const struct fl_source *source)
{
	return source->encoding == FL_ENCODING_UTF16LE || source->encoding == FL_ENCODING_UTF16BE;
}

static uint32_t code_unit(const struct fl_source *source, const char *bytes)
{
	const int high = source->encoding == FL_ENCODING_UTF16LE;

	return (uint32_t)(unsigned char)bytes[high] << 8 | (unsigned char)bytes[!high];
}

/* As fl_utf8_decode. */
static size_t decode_utf16(const struct fl_source *source, const char *bytes, size_t size,
			   uint32_t *character)
{
	if (size < 2)
		return 0;
	*character = code_unit(source, bytes);
	if (*character < 0xd800 || *character >= 0xe000)
		return 2;
	*character = fl_join_surrogates(*character, size < 4 ? 0 : code_unit(source, bytes + 2));
	return *character ? 4 : 0;
}

/* Returns 0 for the five bytes that Windows-1252 leaves undefined. */
static uint32_t from_windows_1252(unsigned char byte)
{
	static const uint16_t row_8_and_9[32] = {
		0x20ac, 0,	0x201a, 0x0192, 0x201e, 0x2026, 0x2020, 0x2021,
		0x02c6, 0x2030, 0x0160, 0x2039, 0x0152, 0,	0x017d, 0,
		0,	0x2018, 0x2019, 0x201c, 0x201d, 0x2022, 0x2013, 0x2014,
		0x02dc, 0x2122, 0x0161, 0x203a, 0x0153, 0,	0x017e, 0x0178,
	};

	return byte < 0xa0 ? row_8_and_9[byte - 0x80] : byte;
}

/* The first non-ASCII character decides the file's encoding, and all later ones must agree. */
static enum fl_code settle_encoding(struct fl_source *source, enum fl_encoding shown,
				    uint32_t character, struct fl_error *err)
{
	if (source->encoding != FL_ENCODING_ASCII && source->encoding != shown)
		return refuse(source, "UTF-8 is mixed with another encoding", err);
	source->encoding = shown;
	if (shown == FL_ENCODING_WINDOWS_1252 &&
	    (!character || ++source->non_ascii_run > NON_ASCII_RUN_MAX))
		return refuse(source, "this is neither UTF-8 nor Windows-1252", err);
	return FL_OK;
}

static enum fl_code add_character(struct fl_source *source, uint32_t character,
				  struct fl_error *err)
{
	const struct fl_buffer *text = &source->text;
	const bool starts_line = text->size == source->taken || text->data[text->size - 1] == '\n';
	const bool ends_crlf = character == '\n' && source->after_return;

	if (!character)
		return refuse(source, "there is a NUL byte", err);
	source->after_return = character == '\r';
	/* Files joined by cat have byte order marks on later lines too. */
	if (!ends_crlf && !(character == BYTE_ORDER_MARK && starts_line))
		fl_utf8_add(&source->text, character == '\r' ? '\n' : character);
	return FL_OK;
}

/* *length is 0 if the rest of the character is yet to be read. */
static enum fl_code decode_character(struct fl_source *source, const char *bytes, size_t size,
				     size_t *length, struct fl_error *err)
{
	uint32_t character;

	*length = is_utf16(source) ? decode_utf16(source, bytes, size, &character) :
				     fl_utf8_decode(bytes, size, &character);
	if (!*length && size < CHARACTER_MAX && !source->has_ended)
		return FL_OK;
	if (is_utf16(source)) {
		if (!*length)
			return refuse(source, "the UTF-16 is broken", err);
	} else if (!*length) {
		*length = 1;
		character = from_windows_1252((unsigned char)*bytes);
		FL_TRY(settle_encoding(source, FL_ENCODING_WINDOWS_1252, character, err));
	} else if (character >= 0x80) {
		FL_TRY(settle_encoding(source, FL_ENCODING_UTF8, character, err));
	}
	return add_character(source, character, err);
}

/* How many leading bytes need no decoding: ASCII other than NUL and CR. Tests eight at a time. */
static size_t plain_length(const char *bytes, size_t size)
{
	const uint64_t ones = 0x0101010101010101;
	size_t length = 0;

	for (uint64_t word; length + sizeof(word) <= size; length += sizeof(word)) {
		memcpy(&word, bytes + length, sizeof(word));
		if ((word | (word - ones) | ((word ^ ones * '\r') - ones)) & ones * 0x80)
			break;
	}
	while (length < size && (signed char)bytes[length] > 0 && bytes[length] != '\r')
		length++;
	return length;
}

static enum fl_code decode(struct fl_source *source, struct fl_error *err)
{
	size_t done = 0;

	for (size_t length = 1; length && done < source->raw.size; done += length) {
		const char *bytes = source->raw.data + done;
		const size_t size = source->raw.size - done;

		length = is_utf16(source) || source->after_return ? 0 : plain_length(bytes, size);
		if (length) {
			fl_buffer_add(&source->text, bytes, length);
			source->non_ascii_run = 0;
		} else {
			FL_TRY(decode_character(source, bytes, size, &length, err));
		}
	}
	fl_buffer_drop(&source->raw, done);
	return FL_OK;
}

enum fl_code fl_source_open_text(struct fl_source *source, const struct fl_buffer *text,
				 struct fl_error *err)
{
	*source = (struct fl_source){ .fd = -1,
				      .name = "text",
				      .line = 1,
				      .place = 1,
				      .encoding = FL_ENCODING_UTF8,
				      .has_ended = true };
	fl_buffer_reserve(&source->text, text->size);
	fl_buffer_add(&source->raw, fl_buffer_text(text), text->size);
	return decode(source, err);
}

enum fl_code fl_source_read(struct fl_source *source, struct fl_error *err)
{
	size_t got;

	fl_buffer_drop(&source->text, source->taken);
	source->taken = 0;
	FL_TRY(fl_read_some(source->fd, source->name, fl_buffer_reserve(&source->raw, READ_SIZE),
			    READ_SIZE, &got, err));
	fl_buffer_resize(&source->raw, source->raw.size + got);
	source->has_ended = got == 0;
	if (source->encoding == FL_ENCODING_UNSEEN) {
		if (source->raw.size < CHARACTER_MAX && !source->has_ended)
			return FL_OK;
		FL_TRY(sniff_encoding(source, err));
	}
	return decode(source, err);
}

enum fl_code fl_source_peek(struct fl_source *source, size_t *offset, struct fl_line *line,
			    struct fl_error *err)
{
	for (size_t searched = *offset;;) {
		const struct fl_line rest = fl_source_rest(source);
		const char *newline = memchr(rest.text + searched, '\n', rest.size - searched);
		const size_t end = newline ? (size_t)(newline - rest.text) : rest.size;

		if (newline || source->has_ended || end - *offset > FL_LINE_MAX) {
			line->size = end - *offset;
			line->text = newline || line->size ? rest.text + *offset : NULL;
			*offset = end + (newline != NULL);
			return FL_OK;
		}
		searched = end;
		FL_TRY(fl_source_read(source, err));
	}
}

void fl_source_skip(struct fl_source *source, size_t size)
{
	source->line += count_newlines(fl_source_rest(source).text, size);
	source->taken += size;
}

enum fl_code fl_source_take(struct fl_source *source, struct fl_line *line, struct fl_error *err)
{
	size_t size = 0;

	FL_TRY(fl_source_peek(source, &size, line, err));
	if (!line->text)
		return FL_OK;
	source->place = source->line++;
	source->taken += size;
	line->text[line->size] = '\0';
	return fl_line_check(*line, err);
}

enum fl_code fl_line_check(struct fl_line line, struct fl_error *err)
{
	if (line.size > FL_LINE_MAX)
		return fl_fail(err, FL_EDATA, "the line is longer than 1 MiB");
	return FL_OK;
}

/* The size of the padding character at the line's start or end, or 0. */
static size_t padding_size(struct fl_line line, bool at_end)
{
	/* No-break space, zero-width space, byte order mark. */
	static const char *const wide[] = { "\xc2\xa0", "\xe2\x80\x8b", "\xef\xbb\xbf" };

	if (line.size == 0)
		return 0;

	const unsigned char edge = (unsigned char)line.text[at_end ? line.size - 1 : 0];

	for (size_t i = 0; edge >= 0x80 && i < FL_COUNT(wide); i++) {
		const size_t size = strlen(wide[i]);

		if (size <= line.size &&
		    memcmp(line.text + (at_end ? line.size - size : 0), wide[i], size) == 0)
			return size;
	}
	return edge == ' ' || edge == '\t';
}

struct fl_line fl_line_trim(struct fl_line line)
{
	size_t size;

	for (; (size = padding_size(line, false)); line.size -= size)
		line.text += size;
	while ((size = padding_size(line, true)))
		line.size -= size;
	return line;
}

bool fl_line_is_remark(struct fl_line line)
{
	line = fl_line_trim(line);
	return line.size == 0 || line.text[0] == '#' ||
	       (line.size >= 3 && (!memcmp(line.text, "```", 3) || !memcmp(line.text, "// ", 3)));
}
