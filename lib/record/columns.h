/* Normalising keys: from "Client ID", as people spell it, to "id", as records have it. */
#pragma once
#include "record/input.h"
#include "record/record.h"

struct fl_column {
	char *spelling, *folded;
	/* The matching fl_key's name, else `folded`. NULL for a nameless column. */
	const char *name;
	bool is_number, is_free_text;
};

/* A table's header, or the last record's keys, cached since the next mostly has the same. */
struct fl_columns {
	const struct fl_key *keys;
	size_t count;
	struct fl_column at[FL_KEYS_MAX + 1]; /* One more, for the index column of pandas. */
};

/* The key that `spelling` stands for, whatever its case, spaces, dashes and underscores. */
const struct fl_key *fl_key_find(const struct fl_key *keys, const char *spelling);
/* In place: lower the ASCII letters, join the words by underscores, and turn a leading # to n. */
void fl_key_fold(char *key);

/* Name column `index`, which is at most `count`. An empty spelling leaves it nameless. If the
 * spelling differs from the cached one, the later columns are forgotten. */
enum fl_code fl_columns_name(struct fl_columns *columns, size_t index, const char *spelling,
			     struct fl_error *err) FL_MUST_USE;
void fl_columns_clear(struct fl_columns *columns);

/* Whether `text` is a word for "no value", such as R's NA. */
bool fl_means_no_value(const char *text);

/* Whether the column has a value in `text`. In free text NA is one, since it may be Namibia. */
static inline bool fl_column_has_value(const struct fl_column *column, const char *text)
{
	return *text &&
	       (column->is_free_text || (*text >= '0' && *text <= '9') || !fl_means_no_value(text));
}
