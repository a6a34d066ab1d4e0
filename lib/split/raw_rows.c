#include "split/raw_rows.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"
#include "record/cells.h"
#include "record/columns.h"
#include "record/form.h"

#define SEPARATORS "\t;|," /* The comma loses a tie, since names and numbers often hold one. */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Append UTF-8 text in the file's encoding. */
static enum fl_code encode(struct fl_raw_rows *rows, const char *text, size_t size,
			   struct fl_buffer *to, struct fl_error *err)
{
	if (!rows->source.converter) {
		fl_buffer_add(to, text, size);
		return FL_OK;
	}
	if (!rows->encoder)
		rows->encoder = iconv_open(rows->source.encoding, "UTF-8");
	if ((intptr_t)rows->encoder == -1) {
		rows->encoder = NULL;
		return fl_fail_errno(err, "iconv cannot write %s", rows->source.encoding);
	}

	size_t room = 8 * size;
	char *end = fl_buffer_reserve(to, room);

	if (iconv(rows->encoder, (char **)&text, &size, &end, &room) == SIZE_MAX)
		return fl_fail(err, FL_EDATA, "the row cannot be written in %s again",
			       rows->source.encoding);
	fl_buffer_resize(to, (size_t)(end - to->data));
	return FL_OK;
}

/* Append to `to`, as the file has them, the lines that the source has consumed since the last
 * call. A last line without an end gets one, since other rows may follow it. */
static enum fl_code copy_lines(struct fl_raw_rows *rows, struct fl_buffer *to, struct fl_error *err)
{
	struct fl_source *source = &rows->source;

	/* A read may have stopped between CR and LF. */
	while (source->after_return && !fl_source_rest(source).size && !source->has_ended)
		FL_TRY(fl_source_read(source, err));
	if (rows->verbatim_taken > rows->verbatim.size / 2) {
		fl_buffer_drop(&rows->verbatim, rows->verbatim_taken);
		rows->verbatim_taken = 0;
	}

	const char *start = fl_buffer_text(&rows->verbatim) + rows->verbatim_taken, *end = start;

	for (; rows->verbatim_line < source->line && *end; rows->verbatim_line++) {
		end += strcspn(end, "\r\n");
		if (*end) {
			rows->line_end = *end == '\n' ? "\n" : end[1] == '\n' ? "\r\n" : "\r";
			end += strlen(rows->line_end);
		}
	}
	rows->verbatim_taken += (size_t)(end - start);
	FL_TRY(encode(rows, start, (size_t)(end - start), to, err));
	if (end > start && end[-1] != '\n' && end[-1] != '\r')
		return encode(rows, rows->line_end, strlen(rows->line_end), to, err);
	return FL_OK;
}

static size_t count_cells(struct fl_line line, char separator)
{
	char *copy = fl_strndup(line.text, line.size), *rest = copy;
	struct fl_error ignored;
	struct fl_cell cell;
	size_t count = 0;

	while (rest && fl_cell_take(&rest, separator, &cell, &ignored) == FL_OK)
		count++;
	free(copy);
	return count;
}

/* Choose the separator that makes the most cells of the first line that any of them splits. That
 * need not be the next line, so that a title is refused and not taken for a header of one name. */
static enum fl_code choose_separator(struct fl_raw_rows *rows, struct fl_error *err)
{
	size_t most = 1;

	rows->separator = ',';
	for (size_t offset = 0, lines = 0; most == 1 && lines < FL_TITLE_LINES_MAX; lines++) {
		struct fl_line line;

		FL_TRY(fl_source_peek(&rows->source, &offset, &line, err));
		for (const char *separator = SEPARATORS; line.text && *separator; separator++) {
			const size_t count = count_cells(line, *separator);

			if (count > most) {
				most = count;
				rows->separator = *separator;
			}
		}
	}
	return FL_OK;
}

/* Move the source to the first row, which is the header if there is one, and set the separator. */
static enum fl_code find_start(struct fl_raw_rows *rows, const char *name, struct fl_error *err)
{
	/* The search for a header goes by the key id, so the wanted column stands in for that. */
	char *alias = fl_strdup(name ? name : "");
	const struct fl_key keys[] = { { "id", alias }, { 0 } };
	struct fl_form form;

	fl_key_fold(alias);
	for (char *dash = alias; (dash = strchr(dash, '-'));)
		*dash = '_';

	const enum fl_code code = fl_form_detect(
		&rows->source, &(struct fl_input){ .keys = name ? keys : NULL }, &form, err);

	free(alias);
	FL_TRY(code);
	if (form.format == FL_INPUT_JSON || form.format == FL_INPUT_RECORDS)
		return fl_fail(err, FL_EDATA, "this is not a table; save it as CSV or TSV");
	for (;;) {
		struct fl_line line;
		size_t size = 0;

		FL_TRY(fl_source_peek(&rows->source, &size, &line, err));
		if (!line.text)
			return fl_fail(err, FL_EDATA, "the table is empty");
		/* A header may name its first column #. */
		if (!fl_line_is_remark(line) ||
		    (*line.text == '#' && strspn(line.text + 1, SEPARATORS)))
			break;
		FL_TRY(fl_source_take(&rows->source, &line, err));
	}
	rows->separator = form.separator;
	return form.separator ? FL_OK : choose_separator(rows, err);
}

static enum fl_code read_header(struct fl_raw_rows *rows, const struct fl_raw_rows_options *options,
				struct fl_error *err)
{
	const char *name = options->column, *first_number = NULL;
	size_t index = 0;
	struct fl_line line;

	FL_TRY(fl_row_take(&rows->source, rows->separator, &line, err));
	fl_buffer_add(&rows->header, line.text, line.size);
	for (char *rest = line.text; rest; index++) {
		struct fl_cell cell;
		double number;

		FL_TRY(fl_cell_take(&rest, rows->separator, &cell, err));
		if (*cell.text)
			rows->width = index + 1;
		if (!first_number && fl_parse_real(cell.text, &number))
			first_number = cell.text;
		if (!name || strcasecmp(cell.text, name) != 0)
			continue;
		if (rows->column != SIZE_MAX)
			return fl_fail(err, FL_EDATA, "columns %zu and %zu are both named %s",
				       rows->column + 1, index + 1, name);
		rows->column = index;
	}
	if (name && rows->column == SIZE_MAX)
		return fl_fail(err, FL_EDATA, "the header \"%.80s%s\" has no column %s",
			       rows->header.data, rows->header.size > 80 ? "..." : "", name);
	if (!name && first_number)
		fl_warn(options->observer,
			"%s:%" PRIu64
			": the header has the number %.40s; if it is a row, give --no-header",
			rows->source.name, rows->source.place, first_number);
	return FL_OK;
}

/* Without a header, the first row says how many cells each must have. */
static enum fl_code measure_first_row(struct fl_raw_rows *rows, const char *column,
				      struct fl_error *err)
{
	struct fl_line line;
	size_t offset = 0;
	uint64_t number;

	FL_TRY(fl_row_peek(&rows->source, rows->separator, &offset, &line, err));
	rows->width = count_cells(line, rows->separator);
	if (!column)
		return FL_OK;
	if (!fl_parse_u64(column, &number) || number < 1 || number > rows->width)
		return fl_fail(err, FL_EUSAGE,
			       "--by: with --no-header, give a column's number from 1 to %zu",
			       rows->width);
	rows->column = number - 1;
	return FL_OK;
}

enum fl_code fl_raw_rows_open(struct fl_raw_rows *rows, const struct fl_raw_rows_options *options,
			      struct fl_error *err)
{
	*rows = (struct fl_raw_rows){ .column = SIZE_MAX, .verbatim_line = 1, .line_end = "\n" };
	FL_TRY(fl_source_open(&rows->source, options->path, options->encoding, options->observer,
			      err));
	rows->source.verbatim = &rows->verbatim;
	FL_TRY(find_start(rows, options->has_no_header ? NULL : options->column, err));
	FL_TRY(options->has_no_header ? measure_first_row(rows, options->column, err) :
					read_header(rows, options, err));
	/* A byte order mark belongs at the start of every output, and not to the first row. */
	if (fl_text_starts(rows->verbatim.data, BYTE_ORDER_MARK)) {
		rows->verbatim_taken = strlen(BYTE_ORDER_MARK);
		FL_TRY(encode(rows, BYTE_ORDER_MARK, rows->verbatim_taken, &rows->head, err));
	}
	return copy_lines(rows, &rows->head, err);
}

/* Keep the wanted value, and refuse a row that does not fit the header, since its value may be
 * another column's. Data may start with #, so such a line is a comment only if it does not fit. */
static enum fl_code read_cells(struct fl_raw_rows *rows, struct fl_line line, bool *is_row,
			       struct fl_error *err)
{
	const bool may_be_comment = *line.text != rows->separator && fl_line_is_remark(line);
	size_t count = 0, filled_width = 0;

	for (char *rest = line.text; rest; count++) {
		struct fl_cell cell;

		FL_TRY(fl_cell_take(&rest, rows->separator, &cell, err));
		if (*cell.text)
			filled_width = count + 1;
		if (count == rows->column) {
			fl_buffer_resize(&rows->value, 0);
			fl_buffer_add_text(&rows->value, cell.text);
			rows->is_quoted = cell.is_quoted;
		}
	}
	*is_row = filled_width && filled_width <= rows->width && count >= rows->width;
	if (*is_row || !filled_width || may_be_comment)
		return FL_OK;
	return fl_fail(err, FL_EDATA, "the row has %zu cell%s, but the %s %zu%s", count,
		       count == 1 ? "" : "s", rows->header.size ? "header names" : "first has",
		       rows->width,
		       count < rows->width ?
			       "" :
			       "; quote a cell that holds the separator, or put # before a title");
}

enum fl_code fl_raw_rows_next(struct fl_raw_rows *rows, struct fl_error *err)
{
	for (bool is_row = false; !is_row;) {
		struct fl_line line;

		fl_buffer_resize(&rows->row, 0);
		FL_TRY(fl_row_take(&rows->source, rows->separator, &line, err));
		if (!line.text)
			break;
		if (!fl_text_is(line.text, rows->header.data))
			FL_TRY(read_cells(rows, line, &is_row, err));
		FL_TRY(copy_lines(rows, &rows->row, err));
	}
	return FL_OK;
}

void fl_raw_rows_close(struct fl_raw_rows *rows)
{
	fl_source_close(&rows->source);
	if (rows->encoder)
		iconv_close(rows->encoder);
	fl_buffer_free(&rows->head);
	fl_buffer_free(&rows->row);
	fl_buffer_free(&rows->value);
	fl_buffer_free(&rows->header);
	fl_buffer_free(&rows->verbatim);
}
