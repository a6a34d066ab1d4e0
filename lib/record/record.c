#include "record/record.h"

#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"
#include "base/number.h"
#include "base/text.h"

static const char escape_letters[] = "\"\\/bfnrt", escaped_bytes[] = "\"\\/\b\f\n\r\t";

static bool is_blank(char byte)
{
	return byte == ' ' || byte == '\t';
}

static bool is_key_byte(char byte)
{
	return (unsigned char)byte > ' ' && byte != '=' && byte != '"' && byte != 0x7f;
}

bool fl_key_valid(const char *key)
{
	const char *at = key;

	for (; is_key_byte(*at); at++)
		if ((unsigned char)at[0] == 0xc2 && (unsigned char)at[1] < 0xa0) /* A C1 control. */
			return false;
	return at != key && !*at && *key != '#' && *key != '`'; /* Those start a remark. */
}

/* The code unit of the \uXXXX at *text, or 0, which no value may hold anyway. */
static uint32_t scan_code_unit(char **text)
{
	char digits[5] = "";

	if ((*text)[0] != '\\' || (*text)[1] != 'u' ||
	    strspn(*text + 2, "0123456789abcdefABCDEF") < 4)
		return 0;
	memcpy(digits, *text + 2, 4);
	*text += 6;
	return (uint32_t)strtoul(digits, NULL, 16);
}

static bool unescape_unicode(char **from, char **to)
{
	uint32_t character = scan_code_unit(from);
	char bytes[8];
	struct fl_buffer encoded = { .data = bytes, .capacity = sizeof(bytes) };

	if (character >= 0xd800 && character < 0xe000)
		character = fl_join_surrogates(character, scan_code_unit(from));
	if (character == 0)
		return false;
	fl_utf8_add(&encoded, character);
	*to = mempcpy(*to, bytes, encoded.size);
	return true;
}

enum fl_code fl_unquote(char **text, char **value, struct fl_error *err)
{
	char *from = *text + 1, *to = *text;

	*value = to;
	while (*from != '"') {
		const char *letter;

		if (!*from || (*from == '\\' && !from[1]))
			return fl_fail(err, FL_EDATA, "a quote is not closed");
		if (*from != '\\') {
			*to++ = *from++;
		} else if ((letter = strchr(escape_letters, from[1]))) {
			*to++ = escaped_bytes[letter - escape_letters];
			from += 2;
		} else if (from[1] != 'u') {
			return fl_fail(err, FL_EDATA,
				       "unknown escape \\%c; write \\\\ for a backslash", from[1]);
		} else if (!unescape_unicode(&from, &to)) {
			return fl_fail(err, FL_EDATA, "a \\u escape is not a character");
		}
	}
	*to = '\0';
	*text = from + 1;
	return FL_OK;
}

static enum fl_code scan_field(char **text, struct fl_field *field, struct fl_error *err)
{
	char *key = *text, *at = key, *value;

	while (*at >= 'a' && *at <= 'z') /* A fast path: most keys are lower-case letters. */
		at++;
	while (is_key_byte(*at))
		at++;
	if (at == key || *at != '=') {
		const size_t length = strcspn(key, " \t");

		return fl_fail(err, FL_EDATA,
			       "\"%.*s\" is not KEY=VALUE; quote a value with spaces",
			       length < 40 ? (int)length : 40, key);
	}
	*at++ = '\0';
	if (*at == '"') {
		if (fl_unquote(&at, &value, err) != FL_OK)
			return fl_fail_at(err, "%s", key);
		if (*at && !is_blank(*at))
			return fl_fail(err, FL_EDATA, "%s: text follows the closing quote", key);
	} else {
		for (value = at; (unsigned char)*at > ' ' || (*at && !is_blank(*at));)
			at++;
	}
	if (*at)
		*at++ = '\0';
	*field = (struct fl_field){ key, value };
	*text = at;
	return FL_OK;
}

enum fl_code fl_record_parse(struct fl_record *record, char *line, size_t max_keys,
			     struct fl_error *err)
{
	uint64_t seen = 0; /* A Bloom filter of the keys so far, which spares most searches. */

	for (record->count = 0;; record->count++) {
		struct fl_field *field = &record->fields[record->count];

		while (is_blank(*line))
			line++;
		if (!*line)
			return FL_OK;
		if (record->count == max_keys)
			return fl_fail(err, FL_EDATA, "more than %zu keys in a record", max_keys);
		FL_TRY(scan_field(&line, field, err));

		const uint64_t bit = 1ULL << ((field->key[0] + 3 * field->key[1]) & 63);

		if (seen & bit && fl_record_get(record, field->key))
			return fl_fail(err, FL_EDATA, "the key %s is given twice", field->key);
		seen |= bit;
	}
}

/* The index of the key's field, or `count` if there is none. */
static size_t find(const struct fl_record *record, const char *key)
{
	size_t i = 0;

	while (i < record->count &&
	       (record->fields[i].key[0] != key[0] || strcmp(record->fields[i].key, key) != 0))
		i++;
	return i;
}

const char *fl_record_get(const struct fl_record *record, const char *key)
{
	const size_t i = find(record, key);

	return i < record->count ? record->fields[i].value : NULL;
}

bool fl_record_set(struct fl_record *record, const char *key, const char *value)
{
	const size_t i = find(record, key);

	if (i == FL_FIELDS_MAX)
		return false;
	record->fields[i] = (struct fl_field){ key, value };
	record->count += i == record->count;
	return true;
}

void fl_record_remove(struct fl_record *record, const char *key)
{
	const size_t i = find(record, key);

	if (i < record->count)
		memmove(&record->fields[i], &record->fields[i + 1],
			(--record->count - i) * sizeof(record->fields[0]));
}

void fl_put_quoted(struct fl_buffer *line, const char *text)
{
	const char *end = text + strlen(text);

	fl_buffer_add_byte(line, '"');
	while (text < end) {
		uint32_t character;
		const size_t length = fl_utf8_decode(text, (size_t)(end - text), &character);
		const char *special = *text == '/' ? NULL : strchr(escaped_bytes, *text);

		if (special)
			fl_buffer_printf(line, "\\%c", escape_letters[special - escaped_bytes]);
		else if (length && fl_is_control(character))
			fl_buffer_printf(line, "\\u%04x", character);
		else
			fl_buffer_add(line, text, length ? length : 1);
		text += length ? length : 1;
	}
	fl_buffer_add_byte(line, '"');
}

/* The length of a value that needs no quotes, or 0 if it needs them. */
static size_t bare_length(const char *value)
{
	const char *at = value;

	while (is_key_byte(*at) && *at != '\\' && (unsigned char)*at != 0xc2)
		at++;
	return *at ? 0 : (size_t)(at - value);
}

void fl_put(struct fl_buffer *line, const char *key, const char *value)
{
	const size_t key_length = strlen(key), length = bare_length(value);
	char *at = fl_buffer_reserve(line, key_length + length + 2);

	if (line->size > 0 && at[-1] != '\n')
		*at++ = ' ';
	at = mempcpy(at, key, key_length);
	*at++ = '=';
	at = mempcpy(at, value, length);
	fl_buffer_resize(line, (size_t)(at - line->data));
	if (length == 0 && *value)
		fl_put_quoted(line, value);
}

void fl_put_u64(struct fl_buffer *line, const char *key, uint64_t value)
{
	char text[FL_NUMBER_SIZE];

	fl_put(line, key, fl_print_u64(text, value));
}

void fl_put_real(struct fl_buffer *line, const char *key, double value)
{
	char text[FL_NUMBER_SIZE];

	fl_put(line, key, fl_print_real(text, value));
}

void fl_put_checksum(struct fl_buffer *line, const char *key, uint64_t checksum)
{
	char text[FL_CHECKSUM_SIZE];

	fl_put(line, key, fl_print_checksum(text, checksum));
}

void fl_put_record(struct fl_buffer *line, const struct fl_record *record)
{
	for (size_t i = 0; i < record->count; i++)
		fl_put(line, record->fields[i].key, record->fields[i].value);
}

void fl_put_end(struct fl_buffer *line)
{
	fl_buffer_add_byte(line, '\n');
}
