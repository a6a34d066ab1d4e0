/* A record is one line of key=value fields, as flpipe-records(5) describes. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

#define FL_LINE_MAX ((size_t)1 << 20)
#define FL_KEYS_MAX 256 /* In a record that a user gives. */
#define FL_FIELDS_MAX (FL_KEYS_MAX + 32) /* With the keys that commands add to it. */

struct fl_field {
	const char *key, *value;
};

/* A view: the strings belong to whoever made it. Set `count` to 0 to start one. */
struct fl_record {
	size_t count;
	struct fl_field fields[FL_FIELDS_MAX];
};

/* Split a NUL-terminated line, without its newline, in place. A bare word, a repeated key, a
 * broken quote or over `max_keys` fields is FL_EDATA, and the message has no place. */
enum fl_code fl_record_parse(struct fl_record *record, char *line, size_t max_keys,
			     struct fl_error *err) FL_MUST_USE;
/* The value, or NULL without that key. */
const char *fl_record_get(const struct fl_record *record, const char *key);
/* Replace the key's value, or add it at the end. False if the record is full. */
bool fl_record_set(struct fl_record *record, const char *key, const char *value);
void fl_record_remove(struct fl_record *record, const char *key);
/* Whether a key can stand in a line: no space, control character, = or quote. */
bool fl_key_valid(const char *key);

/* Append a field to the line at the end of `line`, quoted and escaped where needed. */
void fl_put(struct fl_buffer *line, const char *key, const char *value);
void fl_put_u64(struct fl_buffer *line, const char *key, uint64_t value);
void fl_put_real(struct fl_buffer *line, const char *key, double value);
void fl_put_checksum(struct fl_buffer *line, const char *key, uint64_t checksum);
void fl_put_record(struct fl_buffer *line, const struct fl_record *record);
void fl_put_end(struct fl_buffer *line);
/* Append `text` in double quotes. The escapes are JSON's, so it is a JSON string too. */
void fl_put_quoted(struct fl_buffer *line, const char *text);

/* Undo fl_put_quoted in place: *text points at the opening quote, and moves past the closing
 * one. *value is the NUL-terminated result. The message has no place. */
enum fl_code fl_unquote(char **text, char **value, struct fl_error *err) FL_MUST_USE;

/* As fl_put, but nothing for a value that is NULL or empty. */
static inline void fl_put_given(struct fl_buffer *line, const char *key, const char *value)
{
	if (value && *value)
		fl_put(line, key, value);
}

static inline void fl_put_unless_zero(struct fl_buffer *line, const char *key, double value)
{
	if (value != 0)
		fl_put_real(line, key, value);
}
