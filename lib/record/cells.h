/* Splitting and writing the rows of CSV and TSV.
 *
 * Text that is unsafe in a cell is written after an apostrophe, as in a spreadsheet: '=1+1 for what
 * would be a formula, and '"a\tb", quoted as in a record, for control characters and padding. So a
 * row is always one line, runs no formula, and still reads back exactly. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "base/buffer.h"
#include "record/record.h"
#include "record/source.h"

#define FL_CELLS_MAX (FL_KEYS_MAX + 1)

struct fl_cell {
	char *text;
	bool is_quoted;
};

struct fl_cells {
	size_t count; /* Empty cells past FL_CELLS_MAX are not counted. */
	char *at[FL_CELLS_MAX];
	bool is_quoted[FL_CELLS_MAX];
};

/* As fl_source_peek, but a newline inside quotes does not end the row. */
enum fl_code fl_row_peek(struct fl_source *source, char separator, size_t *offset,
			 struct fl_line *row, struct fl_error *err) FL_MUST_USE;
/* As fl_source_take, for a row. A remark is one line, whatever quotes it has. */
enum fl_code fl_row_take(struct fl_source *source, char separator, struct fl_line *row,
			 struct fl_error *err) FL_MUST_USE;
/* Trim and unquote, in place, the first cell of a NUL-terminated row. *row moves to the next cell,
 * and is NULL after the last. */
enum fl_code fl_cell_take(char **row, char separator, struct fl_cell *taken,
			  struct fl_error *err) FL_MUST_USE;
/* The same for all cells of a row. */
enum fl_code fl_cells_split(struct fl_cells *cells, char *row, char separator,
			    struct fl_error *err) FL_MUST_USE;
/* Whether an unquoted id of this text, such as "Total", marks a spreadsheet's row of sums. */
bool fl_cell_means_total(const char *text);
/* Append a cell, in quotes if it needs them or if `must_quote`. */
void fl_put_cell(struct fl_buffer *row, const char *text, char separator, bool must_quote);
