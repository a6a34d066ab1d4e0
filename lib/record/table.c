#include "record/table.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"
#include "record/decimal.h"

#define LOOK_AHEAD ((size_t)64 << 10)

static enum fl_code name_columns(struct fl_table *table, struct fl_error *err)
{
	size_t named = 0;

	for (size_t i = 0; i < table->cells.count; i++) {
		struct fl_column *column = &table->columns->at[i];

		FL_TRY(fl_columns_name(table->columns, i, table->cells.at[i], err));
		if (fl_text_starts(column->spelling, "Unnamed: "))
			column->name = NULL;
		if (!column->name)
			continue;
		if (++named > FL_KEYS_MAX)
			return fl_fail(err, FL_EDATA, "more than %d keys in a record", FL_KEYS_MAX);
		if (fl_text_is(column->name, "id"))
			table->id_column = i;
		table->width = i + 1;
	}
	return FL_OK;
}

enum fl_code fl_table_start(struct fl_table *table, struct fl_error *err)
{
	struct fl_line row;

	table->id_column = SIZE_MAX;
	do
		FL_TRY(fl_row_take(table->source, table->separator, &row, err));
	while (row.text && fl_line_is_remark(row));
	if (!row.text)
		return FL_OK;
	table->header_line = table->source->place;
	fl_buffer_add(&table->header, row.text, row.size);
	FL_TRY(fl_cells_split(&table->cells, row.text, table->separator, err));
	return name_columns(table, err);
}

static void note_marks(struct fl_table *table, const struct fl_cells *cells)
{
	for (size_t i = 0; i < FL_MIN(cells->count, table->width); i++) {
		const unsigned marks =
			table->columns->at[i].is_number ? fl_decimal_marks(cells->at[i]) : 0;

		if (marks != FL_MARK_EITHER)
			table->marks |= marks;
	}
}

/* Learn the decimal mark from the later lines that are already buffered. Reading more would move
 * the current row in memory, so fl_table_next reads well ahead while the mark is unknown. */
static void look_ahead(struct fl_table *table)
{
	char *copy = fl_strdup(fl_source_rest(table->source).text);
	struct fl_cells cells;
	struct fl_error ignored;

	for (char *rest = copy, *row; (row = strsep(&rest, "\n"));)
		if (*row != '#' && (rest || table->source->has_ended) &&
		    fl_cells_split(&cells, row, table->separator, &ignored) == FL_OK)
			note_marks(table, &cells);
	free(copy);
	table->has_looked_ahead = true;
}

/* The mark to read a number such as 1,234 with, or 0 if the table leaves a doubt. */
static unsigned choose_mark(struct fl_table *table, const char *number)
{
	const unsigned usual = table->separator == ';' ? FL_MARK_COMMA : FL_MARK_POINT;
	const unsigned own = strchr(number, ',') ? FL_MARK_COMMA : FL_MARK_POINT;

	if (!strpbrk(number, ",."))
		return FL_MARK_POINT;
	if (!table->marks && !table->has_looked_ahead)
		look_ahead(table);
	if (!table->marks) {
		table->has_assumed = true;
		return own == usual && !fl_text_ends(number, ",000") ? own : 0;
	}
	if (table->marks == FL_MARK_EITHER || (table->has_assumed && table->marks != usual))
		return 0;
	/* One stray 0,5 must not turn every 1.234 of a comma-separated file into 1234. */
	return table->marks == own || table->marks == usual || table->separator == '\t' ?
		       table->marks :
		       0;
}

static enum fl_code rewrite_numbers(struct fl_table *table, struct fl_error *err)
{
	char **cells = table->cells.at;
	unsigned marks[FL_CELLS_MAX];
	const size_t width = table->width;

	for (size_t i = 0; i < width; i++) {
		marks[i] = table->columns->at[i].is_number ? fl_decimal_marks(cells[i]) : 0;
		table->marks |= marks[i] == FL_MARK_EITHER ? 0 : marks[i];
	}
	for (size_t i = 0; i < width; i++) {
		if (marks[i] == FL_MARK_EITHER && !(marks[i] = choose_mark(table, cells[i])))
			return fl_decimal_refuse(table->columns->at[i].name, cells[i], err);
		if (marks[i])
			fl_decimal_rewrite(cells[i], marks[i]);
	}
	return FL_OK;
}

/* Blame the header if it has no id and the caller needs one. A table without rows needs none. */
static enum fl_code check_without_id(const struct fl_table *table, struct fl_error *err)
{
	const struct fl_key *id = fl_key_find(table->columns->keys, "id");

	if (!id || !id->is_required)
		return FL_OK;
	table->source->place = table->header_line;
	return fl_fail(err, FL_EDATA,
		       "the header \"%.60s\" has no id column; name the clients' column id",
		       table->header.data);
}

/* Refuse a row whose id suggests totals or another header. A quoted id is always accepted. */
static enum fl_code check_id(const struct fl_table *table, struct fl_error *err)
{
	const size_t column = table->id_column;

	if (column == SIZE_MAX)
		return check_without_id(table, err);
	if (table->cells.is_quoted[column])
		return FL_OK;

	const char *id = table->cells.at[column];

	if (fl_cell_means_total(id))
		return fl_fail(err, FL_EDATA,
			       "\"%s\" looks like a row of totals; remove it, or quote the id", id);
	if (strcasecmp(id, table->columns->at[column].spelling) == 0)
		return fl_fail(err, FL_EDATA,
			       "this looks like another header; give each table a file of its own");
	return FL_OK;
}

static enum fl_code check_row(const struct fl_table *table, struct fl_error *err)
{
	const struct fl_cells *cells = &table->cells;

	if (cells->count < table->width)
		return fl_fail(err, FL_EDATA, "the row has %zu cell%s, but the header has %zu",
			       cells->count, cells->count == 1 ? "" : "s", table->width);
	for (size_t i = 0; i < cells->count; i++) {
		const struct fl_column *column = &table->columns->at[i];

		if (!*cells->at[i])
			continue;
		if (i >= table->columns->count)
			return fl_fail(err, FL_EDATA,
				       "the row has %zu cells, but the header has %zu; "
				       "quote a cell that holds the separator",
				       cells->count, table->columns->count);
		/* pandas writes its index first, with no name, and later calls it "Unnamed: 0". */
		if (!column->name && i > 0 && !*column->spelling)
			return fl_fail(err, FL_EDATA, "column %zu holds \"%.40s\" but has no name",
				       i + 1, cells->at[i]);
	}
	return check_id(table, err);
}

/* Refuse a full row that starts like "#7,": it may be commented out, or have the id #7. */
static enum fl_code check_remark(struct fl_table *table, char *row, struct fl_error *err)
{
	struct fl_error ignored;

	if (row[0] != '#' || strchr("# \t", row[1]) ||
	    fl_cells_split(&table->cells, row, table->separator, &ignored) != FL_OK ||
	    table->cells.count < table->width || (table->width == 1 && strchr(row, ' ')))
		return FL_OK;
	return fl_fail(err, FL_EDATA,
		       "\"%.40s\" may be data or a comment; quote it, or put a space after the #",
		       row);
}

static bool is_empty(const struct fl_cells *cells)
{
	for (size_t i = 0; i < cells->count; i++)
		if (*cells->at[i])
			return false;
	return true;
}

static enum fl_code read_row(struct fl_table *table, struct fl_line row, struct fl_record *record,
			     struct fl_error *err)
{
	if (row.text[0] != table->separator && fl_line_is_remark(row))
		return check_remark(table, row.text, err);
	if (row.size == table->header.size && memcmp(row.text, table->header.data, row.size) == 0)
		return FL_OK;
	FL_TRY(fl_cells_split(&table->cells, row.text, table->separator, err));
	if (is_empty(&table->cells))
		return FL_OK;
	FL_TRY(check_row(table, err));
	FL_TRY(rewrite_numbers(table, err));
	for (size_t i = 0; i < table->width; i++)
		if (table->columns->at[i].name &&
		    fl_column_has_value(&table->columns->at[i], table->cells.at[i]))
			record->fields[record->count++] =
				(struct fl_field){ table->columns->at[i].name, table->cells.at[i] };
	return FL_OK;
}

enum fl_code fl_table_next(struct fl_table *table, struct fl_record *record, struct fl_error *err)
{
	struct fl_source *source = table->source;
	struct fl_line row;

	for (record->count = 0; record->count == 0;) {
		while (!table->has_looked_ahead && !table->marks && !source->has_ended &&
		       fl_source_rest(source).size < LOOK_AHEAD)
			FL_TRY(fl_source_read(source, err));
		FL_TRY(fl_row_take(source, table->separator, &row, err));
		if (!row.text)
			break;
		FL_TRY(read_row(table, row, record, err));
	}
	return FL_OK;
}
