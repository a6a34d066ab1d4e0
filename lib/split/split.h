/* Dealing a table's rows to a file for each client.
 *
 * row_store.h reads the table and counts its classes, deal.h gives each row a client, and buckets.h
 * gathers the rows of each file. The files are then written one at a time. */
#pragma once
#include "split/deal.h"
#include "split/raw_rows.h"

struct fl_split_options {
	struct fl_raw_rows_options table;
	struct fl_deal_rule rule;
	const char *into; /* A path with {id}. */
	const char *holdout_into; /* A path with or without {id}, or NULL. */
	bool no_sync;
};

/* Write the files, and append a record line for each client to `lines`. A fault of the table or
 * the rule is found before any file is written. */
enum fl_code fl_split(const struct fl_split_options *options, struct fl_buffer *lines,
		      struct fl_error *err) FL_MUST_USE;
