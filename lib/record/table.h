/* Records from the rows of CSV and TSV. */
#pragma once
#include "record/cells.h"
#include "record/columns.h"

struct fl_table {
	struct fl_source *source;
	struct fl_columns *columns;
	char separator;
	struct fl_buffer header; /* As it was written: files joined by cat repeat it. */
	size_t width; /* Up to the last column with a name. */
	size_t id_column; /* SIZE_MAX if there is none. */
	unsigned marks; /* The decimal marks that numbers have shown. */
	bool has_looked_ahead; /* For such numbers. */
	bool has_assumed; /* The separator's usual mark, for want of any. */
	struct fl_cells cells;
};

/* Read the header, which is the source's next row. The first three members must be set. */
enum fl_code fl_table_start(struct fl_table *table, struct fl_error *err) FL_MUST_USE;
/* The record has no fields at the end. */
enum fl_code fl_table_next(struct fl_table *table, struct fl_record *record,
			   struct fl_error *err) FL_MUST_USE;
