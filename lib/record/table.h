/* Records from the rows of CSV and TSV. */
#pragma once
#include "record/cells.h"
#include "record/columns.h"

struct fl_table {
	struct fl_source *source;
	struct fl_columns *columns;
	char separator;
	/* The header's text, to skip its repeats in joined files. The caller frees it. */
	struct fl_buffer header;
	uint64_t header_line;
	size_t width; /* Up to the last column with a name. */
	size_t id_column; /* SIZE_MAX if there is none. */
	unsigned marks; /* The decimal marks that unambiguous numbers have used so far. */
	bool has_looked_ahead; /* Later rows have been searched for such numbers. */
	bool has_assumed; /* None was found, so the separator's usual mark was assumed. */
	struct fl_cells cells;
};

/* Read the header, which is the source's next row. The first three members must be set. */
enum fl_code fl_table_start(struct fl_table *table, struct fl_error *err) FL_MUST_USE;
/* Read the next row. At the end of the table, the record has no fields. */
enum fl_code fl_table_next(struct fl_table *table, struct fl_record *record,
			   struct fl_error *err) FL_MUST_USE;
