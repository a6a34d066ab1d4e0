/* From keys as people spell them to keys as records have them. */
#pragma once
#include "record/input.h"
#include "record/record.h"

struct fl_column {
	char *spelling, *folded;
	const char *name; /* `folded`, or the name of a key with a meaning. NULL: it has none. */
	bool is_number;
};

/* A table's header, or the keys of the last record: the next one mostly has the same. */
struct fl_columns {
	const struct fl_key *keys;
	size_t count;
	struct fl_column at[FL_KEYS_MAX + 1]; /* One more, for the index column of pandas. */
};

/* The key that `spelling` stands for, whatever its case, spaces, dashes and underscores. */
const struct fl_key *fl_key_find(const struct fl_key *keys, const char *spelling);
/* In place, lower a key's ASCII letters, join its words by underscores, and spell a leading # n. */
void fl_key_fold(char *key);

/* Name column `index`, which is at most `count`. An empty spelling leaves it nameless. If the
 * name is new, the later columns are forgotten. */
enum fl_code fl_columns_name(struct fl_columns *columns, size_t index, const char *spelling,
			     struct fl_error *err) FL_MUST_USE;
void fl_columns_clear(struct fl_columns *columns);
