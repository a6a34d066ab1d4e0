#include "flow/task/report_json.h"

#include <jansson.h>

#include "base/text.h"
#include "record/record.h"

#define BLANKS " \t\r\n"
#define PUNCTUATION "{}[]:," BLANKS

/* Put quotes round each bare value but null. Numbers then keep their spelling, and Python's NaN and
 * Infinity, which Jansson refuses, are left to the checks of figures. */
static void quote_bare_values(struct fl_buffer *quoted, const char *text)
{
	for (size_t length; *text; text += length) {
		length = strcspn(text, PUNCTUATION "\"");

		const bool is_bare = length && !(length == 4 && fl_text_starts(text, "null")) &&
				     text[length + strspn(text + length, BLANKS)] != ':';

		if (*text == '"') {
			for (length = 1; text[length] && text[length] != '"'; length++)
				length += text[length] == '\\' && text[length + 1];
			length += text[length] != '\0';
		}
		length += !length;
		fl_buffer_printf(quoted, is_bare ? "\"%.*s\"" : "%.*s", (int)length, text);
	}
}

/* `key` holds the keys that lead to `value`, each followed by an underscore. */
static void put_value(struct fl_buffer *fields, struct fl_buffer *key, json_t *value)
{
	const size_t length = key->size;
	const char *name;
	json_t *inner;
	size_t index;

	json_object_foreach(value, name, inner)
	{
		for (const unsigned char *at = (const unsigned char *)name; *at; at++)
			fl_buffer_add_byte(key,
					   *at <= ' ' || strchr("=\"'", *at) ? '_' : (char)*at);
		fl_buffer_add_byte(key, '_');
		put_value(fields, key, inner);
		fl_buffer_resize(key, length);
	}
	json_array_foreach(value, index, inner)
	{
		fl_buffer_printf(key, "%zu_", index);
		put_value(fields, key, inner);
		fl_buffer_resize(key, length);
	}
	if (json_is_string(value) && length > 1 && fields->size <= FL_LINE_MAX) {
		fl_buffer_resize(key, length - 1);
		fl_put(fields, key->data, json_string_value(value));
	}
}

enum fl_code fl_report_flatten(struct fl_buffer *fields, const char *report, struct fl_error *err)
{
	struct fl_buffer text = { 0 };
	json_error_t why;

	report += fl_text_starts(report, "\xef\xbb\xbf") ? 3 : 0; /* A byte order mark. */
	report += strspn(report, BLANKS);
	if (*report != '{') {
		for (; *report; report++)
			fl_buffer_add_byte(fields,
					   *report == '\r' || *report == '\n' ? ' ' : *report);
		return FL_OK;
	}
	quote_bare_values(&text, report);

	json_t *root = json_loads(text.data, JSON_REJECT_DUPLICATES, &why);

	fl_buffer_resize(&text, 0);
	put_value(fields, &text, root);
	fl_buffer_free(&text);
	json_decref(root);
	return root ? FL_OK : fl_fail(err, FL_EDATA, "the report is not JSON: %s", why.text);
}
