#include "record/source.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "record/record.h"

#define READ_SIZE ((size_t)64 << 10)
#define SIGNATURE_SIZE 4
#define WORD_MAX 40 /* Bytes. It is also more than a character takes in any encoding. */
#define BYTE_ORDER_MARK 0xfeff

static iconv_t open_converter(const char *encoding)
{
	iconv_t converter = iconv_open("UTF-8", encoding);

	return (intptr_t)converter == -1 ? NULL : converter;
}

bool fl_encoding_is_known(const char *name)
{
	iconv_t converter = *name ? open_converter(name) : NULL; /* To iconv, "" is the locale's. */

	return converter && iconv_close(converter) == 0;
}

static enum fl_code use_encoding(struct fl_source *source, const char *name, struct fl_error *err)
{
	source->encoding = name;
	if (strcasecmp(name, "UTF-8") != 0 && !(source->converter = open_converter(name)))
		return fl_fail_errno(err, "%s: iconv cannot read %s", source->name, name);
	return FL_OK;
}

enum fl_code fl_source_open(struct fl_source *source, const char *path, const char *encoding,
			    const struct fl_observer *observer, struct fl_error *err)
{
	*source = (struct fl_source){
		.name = fl_input_name(path), .observer = observer, .line = 1, .place = 1
	};
	fl_buffer_reserve(&source->text, READ_SIZE);
	FL_TRY(fl_open_input(path, &source->fd, err));
	return encoding ? use_encoding(source, encoding, err) : FL_OK;
}

void fl_source_close(struct fl_source *source)
{
	fl_close(&source->fd);
	if (source->converter)
		iconv_close(source->converter);
	fl_buffer_free(&source->raw);
	fl_buffer_free(&source->converted);
	fl_buffer_free(&source->text);
}

static uint64_t count_newlines(const char *text, size_t size)
{
	uint64_t count = 0;

	for (size_t i = 0; i < size; i++)
		count += text[i] == '\n';
	return count;
}

/* The number of the line that the next decoded character would be on. */
static uint64_t last_line(const struct fl_source *source)
{
	const struct fl_line rest = fl_source_rest(source);

	return source->line + count_newlines(rest.text, rest.size);
}

static enum fl_code refuse_binary(struct fl_source *source, const char *cause, struct fl_error *err)
{
	source->place = last_line(source);
	return fl_fail(err, FL_EDATA, "%s; save it as CSV or other text, in UTF-8", cause);
}

/* Refuse the files that are most often taken for text, and recognise UTF-16. */
static enum fl_code check_start(struct fl_source *source, struct fl_error *err)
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
	/* Unmarked UTF-16 shows by its NULs. Needing a newline rules out NUL-separated ids. */
	const bool has_line = source->raw.size >= 2 && memchr(start, '\n', source->raw.size);

	for (size_t i = 0; i < FL_COUNT(binaries); i++)
		if (fl_text_starts(start, binaries[i].magic))
			return refuse_binary(source, binaries[i].cause, err);
	if (source->encoding)
		return FL_OK;
	if (fl_text_starts(start, "\xff\xfe") || (has_line && start[0] && !start[1]))
		return use_encoding(source, "UTF-16LE", err);
	if (fl_text_starts(start, "\xfe\xff") || (has_line && !start[0]))
		return use_encoding(source, "UTF-16BE", err);
	return FL_OK;
}

/* Move `raw` to `converted`, up to a character that is invalid or cut short. At the end of the
 * file, a call without input fetches a last letter that iconv has held back for an accent. */
static void convert(struct fl_source *source)
{
	char *from = source->raw.data;
	size_t left = source->raw.size;

	for (bool has_more = true; has_more;) {
		const bool is_last = source->has_ended && left == 0;
		size_t room = 2 * READ_SIZE;
		char *to = fl_buffer_reserve(&source->converted, room);

		if (iconv(source->converter, is_last ? NULL : &from, &left, &to, &room) == SIZE_MAX)
			has_more = errno == E2BIG;
		else
			has_more = source->has_ended && !is_last;
		fl_buffer_resize(&source->converted, (size_t)(to - source->converted.data));
	}
	fl_buffer_drop(&source->raw, source->raw.size - left);
}

static enum fl_code add_character(struct fl_source *source, uint32_t character,
				  struct fl_error *err)
{
	const struct fl_buffer *text = &source->text;
	const bool starts_line = text->size == source->taken || text->data[text->size - 1] == '\n';
	const bool ends_crlf = character == '\n' && source->after_return;

	if (!character)
		return refuse_binary(source, "there is a NUL byte", err);
	if (character >= 0x80 && !source->encoding)
		source->encoding = "UTF-8";
	source->after_return = character == '\r';
	/* Files joined by cat have byte order marks on later lines too. */
	if (!ends_crlf && !(character == BYTE_ORDER_MARK && starts_line))
		fl_utf8_add(&source->text, character == '\r' ? '\n' : character);
	return FL_OK;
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

/* Move `raw` to the text, up to a character that is invalid or cut short. */
static enum fl_code decode(struct fl_source *source, struct fl_error *err)
{
	struct fl_buffer *utf8 = source->converter ? &source->converted : &source->raw;
	size_t done = 0;

	if (source->converter)
		convert(source);
	for (size_t length = 1; length && done < utf8->size; done += length) {
		const char *bytes = utf8->data + done;
		const size_t size = utf8->size - done;
		uint32_t character;

		if (!source->after_return && (length = plain_length(bytes, size)))
			fl_buffer_add(&source->text, bytes, length);
		else if ((length = fl_utf8_decode(bytes, size, &character)))
			FL_TRY(add_character(source, character, err));
	}
	if (source->verbatim)
		fl_buffer_add(source->verbatim, utf8->data, done);
	fl_buffer_drop(utf8, done);
	return FL_OK;
}

/* Whether decoding has stopped at bytes that no further read can make valid. */
static bool is_stuck(const struct fl_source *source)
{
	return source->raw.size + source->converted.size > (source->has_ended ? 0 : WORD_MAX);
}

/* Nothing tells code pages apart, so show the user the first word that depends on this choice. */
static enum fl_code assume_windows_1252(struct fl_source *source, struct fl_error *err)
{
	const uint64_t line = last_line(source);
	size_t start = source->text.size, size = 0;

	FL_TRY(use_encoding(source, "Windows-1252", err));
	FL_TRY(decode(source, err));
	if (is_stuck(source))
		return FL_OK; /* The caller refuses the file. */

	const unsigned char *text = (const unsigned char *)source->text.data;

	while (start > 0 && isalnum(text[start - 1]))
		start--;
	while (text[start + size] >= 0x80 || isalnum(text[start + size]))
		size++;
	fl_warn(source->observer,
		"%s:%" PRIu64 ": not UTF-8, so read as Windows-1252, which gives \"%.*s\"; "
		"name the encoding with --encoding",
		source->name, line, (int)FL_MIN(size, 2 * WORD_MAX), text + start);
	return FL_OK;
}

enum fl_code fl_source_open_text(struct fl_source *source, const struct fl_buffer *text,
				 struct fl_error *err)
{
	*source = (struct fl_source){ .fd = -1,
				      .name = "stdout",
				      .line = 1,
				      .place = 1,
				      .encoding = "UTF-8",
				      .has_ended = true };
	fl_buffer_reserve(&source->text, text->size);
	fl_buffer_add(&source->raw, fl_buffer_text(text), text->size);
	FL_TRY(decode(source, err));
	source->place = is_stuck(source) ? last_line(source) : 1;
	return is_stuck(source) ? fl_fail(err, FL_EDATA, "the text is not UTF-8") : FL_OK;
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
	if (!source->has_begun) {
		if (source->raw.size < SIGNATURE_SIZE && !source->has_ended)
			return FL_OK;
		source->has_begun = true;
		FL_TRY(check_start(source, err));
	}
	FL_TRY(decode(source, err));
	if (is_stuck(source) && !source->encoding)
		FL_TRY(assume_windows_1252(source, err));
	if (!is_stuck(source))
		return FL_OK;
	source->place = last_line(source);
	return fl_fail(err, FL_EDATA, "the text is not valid %s; name its encoding with --encoding",
		       source->encoding);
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
