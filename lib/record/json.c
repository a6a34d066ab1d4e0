#include "record/json.h"

#include <string.h>

#include "base/text.h"

static const char spaces[] = " \t\n", digits[] = "0123456789", word_ends[] = " \t\n,]}";

bool fl_json_starts(struct fl_line line)
{
	line = fl_line_trim(line);
	if (line.size == 0 || (line.text[0] != '{' && line.text[0] != '['))
		return false;
	if (line.size == 1 || strchr(" \t\"'{}[]", line.text[1]))
		return true;
	if (line.text[0] == '[' && strspn(line.text + 1, digits) + 2 == line.size)
		return true;
	return memchr(line.text, ',', line.size) ||
	       (line.text[0] == '{' && memchr(line.text, ':', line.size));
}

bool fl_json_is_number(const char *text)
{
	text += *text == '-';

	size_t count = strspn(text, digits);

	if (count == 0 || (count > 1 && *text == '0'))
		return false;
	text += count;
	if (*text == '.' && (count = strspn(text + 1, digits)))
		text += 1 + count;
	if (*text == 'e' || *text == 'E') {
		const char *power = text + 1 + (text[1] == '+' || text[1] == '-');

		if ((count = strspn(power, digits)))
			text = power + count;
	}
	return !*text;
}

static enum fl_code expected(const char *what, const char *found, struct fl_error *err)
{
	const size_t length = strcspn(found, "\n");

	return fl_fail(err, FL_EDATA, "JSON needs %s before \"%.*s\"", what,
		       length < 20 ? (int)length : 20, found);
}

/* Move to the next token, past spaces and comments. *first is its first byte, or NUL. */
static enum fl_code find_token(struct fl_source *source, char *first, struct fl_error *err)
{
	for (;;) {
		struct fl_line line;

		fl_source_skip(source, strspn(fl_source_rest(source).text, spaces));
		*first = *fl_source_rest(source).text;
		if (!*first && !source->has_ended) {
			FL_TRY(fl_source_read(source, err));
		} else if (*first && strchr("#/`", *first)) {
			FL_TRY(fl_source_take(source, &line, err));
			if (line.text && !fl_line_is_remark(line) &&
			    !fl_text_starts(line.text, "//"))
				return expected("an object", line.text, err);
		} else {
			return FL_OK;
		}
	}
}

struct scan {
	size_t size;
	bool in_string, is_escaped, is_whole;
};

/* Continue a scan for the end of the object, string or word that starts `text`. */
static enum fl_code scan_item(const char *text, struct scan *scan, struct fl_error *err)
{
	for (char byte; !scan->is_whole && (byte = text[scan->size]); scan->size++) {
		if (scan->is_escaped) {
			scan->is_escaped = false;
		} else if (byte == '"') {
			scan->in_string = !scan->in_string;
			scan->is_whole = !scan->in_string && *text == '"';
		} else if (scan->in_string) {
			scan->is_escaped = byte == '\\';
			if (byte == '\n')
				return fl_fail(err, FL_EDATA, "a quote is not closed");
		} else if (byte == '[' || (byte == '{' && scan->size > 0)) {
			return fl_fail(err, FL_EDATA,
				       "the JSON is nested; give flat objects, "
				       "one a line or in one array");
		} else if (*text == '{') {
			scan->is_whole = byte == '}';
		} else if (scan->size > 0 && strchr(word_ends, byte)) {
			scan->is_whole = true;
			break;
		}
	}
	return FL_OK;
}

static enum fl_code take_item(struct fl_json *json, struct fl_error *err)
{
	struct fl_source *source = json->source;
	struct scan scan = { 0 };

	for (;;) {
		FL_TRY(scan_item(fl_source_rest(source).text, &scan, err));
		if (scan.size > FL_LINE_MAX)
			return fl_fail(err, FL_EDATA, "the object is longer than 1 MiB");
		if (scan.is_whole)
			break;
		if (source->has_ended)
			return fl_fail(err, FL_EDATA, "the JSON is cut short");
		FL_TRY(fl_source_read(source, err));
	}
	fl_buffer_resize(&json->item, 0);
	fl_buffer_add(&json->item, fl_source_rest(source).text, scan.size);
	fl_source_skip(source, scan.size);
	return FL_OK;
}

/* An unquoted value is moved one byte back, over the colon, to make room for its NUL. */
static enum fl_code parse_value(char **at, char **value, struct fl_error *err)
{
	/* Python writes the last three. They pass as text, for the caller to refuse by key. */
	static const char *const words[] = { "true", "false", "NaN", "Infinity", "-Infinity" };
	const size_t size = strcspn(*at, word_ends);

	if (**at == '"')
		return fl_unquote(at, value, err);
	*value = memmove(*at - 1, *at, size);
	(*value)[size] = '\0';
	*at += size;
	if (fl_json_is_number(*value))
		return FL_OK;
	for (size_t i = 0; i < FL_COUNT(words); i++)
		if (fl_text_is(*value, words[i]))
			return FL_OK;
	if (!fl_text_is(*value, "null"))
		return fl_fail(err, FL_EDATA, "\"%.40s\" is not a JSON value", *value);
	**value = '\0';
	return FL_OK;
}

static enum fl_code parse_member(char **at, struct fl_field *field, struct fl_error *err)
{
	char *key, *value;

	if (**at != '"')
		return expected("a key in double quotes", *at, err);
	FL_TRY(fl_unquote(at, &key, err));
	*at += strspn(*at, spaces);
	if (**at != ':')
		return expected("a colon", *at, err);
	*at += 1 + strspn(*at + 1, spaces);
	if (parse_value(at, &value, err) != FL_OK)
		return fl_fail_at(err, "%.60s", key);
	*field = (struct fl_field){ key, value };
	return FL_OK;
}

static enum fl_code parse_object(char *at, struct fl_record *record, struct fl_error *err)
{
	for (record->count = 0; *(at += 1 + strspn(at + 1, spaces)) != '}';) {
		if (record->count == FL_KEYS_MAX)
			return fl_fail(err, FL_EDATA, "more than %d keys in a record", FL_KEYS_MAX);
		FL_TRY(parse_member(&at, &record->fields[record->count++], err));
		at += strspn(at, spaces);
		if (*at == '}')
			break;
		if (*at != ',')
			return expected("a comma", at, err);
	}
	return FL_OK;
}

static enum fl_code parse_item(struct fl_json *json, struct fl_record *record, struct fl_error *err)
{
	char *at = json->item.data, *id = at;

	if (*at == '{')
		return parse_object(at, record, err);
	if (*at == '"')
		FL_TRY(fl_unquote(&at, &id, err));
	else if (!fl_json_is_number(at))
		return expected("an object or an id", at, err);
	record->count = 1;
	record->fields[0] = (struct fl_field){ "id", id };
	return FL_OK;
}

/* Skip the array's brackets and commas. *first is an item's first byte, or NUL at the end. */
static enum fl_code find_item(struct fl_json *json, char *first, struct fl_error *err)
{
	for (;; fl_source_skip(json->source, 1)) {
		FL_TRY(find_token(json->source, first, err));
		if (!*first)
			return json->position == FL_JSON_OUTSIDE ?
				       FL_OK :
				       fl_fail(err, FL_EDATA, "the JSON is cut short");
		json->source->place = json->source->line;
		if (json->position == FL_JSON_OUTSIDE) {
			if (*first == '{')
				return FL_OK;
			if (*first != '[')
				return expected("an object", fl_source_rest(json->source).text,
						err);
			json->position = FL_JSON_BEFORE_ITEM;
		} else if (*first == ']') {
			json->position = FL_JSON_OUTSIDE;
		} else if (json->position == FL_JSON_BEFORE_ITEM) {
			json->position = FL_JSON_AFTER_ITEM;
			return FL_OK;
		} else if (*first == ',') {
			json->position = FL_JSON_BEFORE_ITEM;
		} else {
			return expected("a comma", fl_source_rest(json->source).text, err);
		}
	}
}

enum fl_code fl_json_next(struct fl_json *json, struct fl_record *record, bool *found,
			  struct fl_error *err)
{
	char first;

	FL_TRY(find_item(json, &first, err));
	*found = first != '\0';
	if (!*found)
		return FL_OK;
	FL_TRY(take_item(json, err));
	return parse_item(json, record, err);
}
