/* Comparing strings, checking ids, and making paths from ids. */
#pragma once
#include <string.h>

#include "base/buffer.h"
#include "base/utf8.h"

#define FL_ID_MAX 255

static inline bool fl_text_is(const char *a, const char *b)
{
	return a && b && strcmp(a, b) == 0;
}

/* In a list of strings that each end with a NUL, the one after `text`. */
static inline const char *fl_text_next(const char *text)
{
	return text + strlen(text) + 1;
}

/* The comparison for qsort and bsearch over an array of strings. */
static inline int fl_text_compare(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* The comparison for a tree of tsearch whose keys are strings. */
static inline int fl_text_order(const void *a, const void *b)
{
	return strcmp(a, b);
}

bool fl_text_starts(const char *text, const char *prefix);
bool fl_text_ends(const char *text, const char *suffix);
/* Append one character, encoded as UTF-8. */
void fl_utf8_add(struct fl_buffer *buffer, uint32_t character);

/* Order with runs of digits compared as numbers: 2 before 10. Only equal strings tie. */
int fl_natural_compare(const char *a, const char *b);

/* An id is UTF-8 of 1 to FL_ID_MAX bytes without control characters. The message has no place. */
enum fl_code fl_id_check(const char *id, struct fl_error *err) FL_MUST_USE;

/* Append `size` bytes of a string, with each %XX as its byte. */
void fl_percent_decode(struct fl_buffer *out, const char *text, size_t size);

/* `pattern` with each `placeholder` (such as "{id}") replaced by `value`, percent-encoded so
 * that it stays one visible name inside its folder. The caller frees the result. */
char *fl_path_expand(const char *pattern, const char *placeholder, const char *value);
