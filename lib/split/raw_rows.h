/* A table's rows in the bytes that its file has, each with its value in one column.
 * Unlike a record, a row may have any number of cells. */
#pragma once
#include "record/source.h"

struct fl_raw_rows_options {
	const char *path, *encoding;
	const char *column; /* The name of the column whose values are wanted, or NULL. */
	bool has_no_header; /* `column` is then a number, from 1. */
	const struct fl_observer *observer;
};

struct fl_raw_rows {
	struct fl_source source;
	struct fl_buffer head; /* The header and all above it. */
	struct fl_buffer row; /* The last one read, with its line end. */
	struct fl_buffer value; /* Its value, in UTF-8. */
	bool is_quoted; /* Whether the value stood in quotes. */

	char separator;
	size_t column; /* SIZE_MAX if none is wanted. */
	size_t width; /* Up to the last column with a name. */
	struct fl_buffer header; /* Its text, to skip its repeats in joined files. */
	/* The source's text as it was written. Line `verbatim_line` starts at `verbatim_taken`. */
	struct fl_buffer verbatim;
	size_t verbatim_taken;
	uint64_t verbatim_line;
	const char *line_end; /* The last one seen. */
	iconv_t encoder; /* From UTF-8 back to the file's encoding, or NULL. */
};

/* Read up to the first row. Close `rows` on failure too. As from a source, the FL_EDATA messages
 * of these calls have no place: the caller adds line `source.place`. */
enum fl_code fl_raw_rows_open(struct fl_raw_rows *rows, const struct fl_raw_rows_options *options,
			      struct fl_error *err) FL_MUST_USE;
/* At the end of the table, `row` is empty. */
enum fl_code fl_raw_rows_next(struct fl_raw_rows *rows, struct fl_error *err) FL_MUST_USE;
void fl_raw_rows_close(struct fl_raw_rows *rows);
