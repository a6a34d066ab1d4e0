/* Reading a table once: counting its classes, and keeping its rows in a scratch file. */
#pragma once
#include <stdio.h>
#include <sys/stat.h>

#include "split/deal.h"
#include "split/raw_rows.h"

struct fl_row_store {
	struct fl_class *classes; /* In the order of their first rows. */
	size_t class_count;
	uint64_t row_count;
	struct fl_buffer head; /* The header and all above it. */
	struct stat file; /* The table's. */

	size_t class_capacity;
	void *by_name; /* A tree of tsearch. */
	FILE *scratch;
	char block[64 << 10]; /* Its buffer. */
};

/* With `are_ids`, the classes' names must be fit for clients. Free the store on failure too. */
enum fl_code fl_row_store_fill(struct fl_row_store *store, const struct fl_raw_rows_options *table,
			       bool are_ids, struct fl_error *err) FL_MUST_USE;
/* Put the next of the `row_count` rows in `row`. */
enum fl_code fl_row_store_next(struct fl_row_store *store, struct fl_buffer *row, size_t *class,
			       struct fl_error *err) FL_MUST_USE;
void fl_row_store_free(struct fl_row_store *store);
