#include "record/cells.h"

#include <string.h>
#include <strings.h>

#include "base/number.h"

/* Whether the line ends inside quotes. Only a quote that starts a cell opens any. */
static bool ends_quoted(struct fl_line line, char separator, bool is_quoted)
{
	bool may_open = !is_quoted;

	for (size_t i = 0; i < line.size; i++) {
		if (line.text[i] == '"' && (is_quoted || may_open)) {
			is_quoted = !is_quoted;
			may_open = true; /* A doubled quote closes and opens again. */
		} else if (line.text[i] == separator) {
			may_open = true;
		} else if (line.text[i] != ' ') {
			may_open = false;
		}
	}
	return is_quoted;
}

enum fl_code fl_row_peek(struct fl_source *source, char separator, size_t *offset,
			 struct fl_line *row, struct fl_error *err)
{
	const size_t start = *offset;

	FL_TRY(fl_source_peek(source, offset, row, err));
	if (!row->text || !memchr(row->text, '"', row->size))
		return FL_OK;
	for (bool is_quoted = ends_quoted(*row, separator, false);
	     is_quoted && row->size <= FL_LINE_MAX;) {
		struct fl_line line;

		FL_TRY(fl_source_peek(source, offset, &line, err));
		row->text = fl_source_rest(source).text + start;
		if (!line.text)
			break;
		row->size = (size_t)(line.text - row->text) + line.size;
		is_quoted = ends_quoted(line, separator, true);
	}
	return FL_OK;
}

enum fl_code fl_row_take(struct fl_source *source, char separator, struct fl_line *row,
			 struct fl_error *err)
{
	size_t size = 0;

	FL_TRY(fl_source_peek(source, &size, row, err));
	if (!row->text || !memchr(row->text, '"', row->size) || fl_line_is_remark(*row))
		return fl_source_take(source, row, err);
	source->place = source->line;
	FL_TRY(fl_line_check(*row, err));
	size = 0;
	FL_TRY(fl_row_peek(source, separator, &size, row, err));
	if (!row->text || row->size > FL_LINE_MAX)
		return fl_fail(err, FL_EDATA, "a quote is not closed");
	fl_source_skip(source, size);
	row->text[row->size] = '\0';
	return FL_OK;
}

/* Whether an apostrophe before `text` is one that fl_put_cell would have put there. */
static bool needs_apostrophe(const char *text)
{
	const char *start = text + strspn(text, "'");

	return *start && (strchr("=+-@", *start) || (*start == '"' && start > text));
}

static bool is_quoted_string(const char *text)
{
	if (*text != '"')
		return false;
	for (text++; *text && *text != '"'; text++)
		text += *text == '\\' && text[1];
	return *text && !text[1];
}

static enum fl_code undo_apostrophe(char **cell, struct fl_error *err)
{
	char *text = *cell + 1;

	if (is_quoted_string(text))
		return fl_unquote(&text, cell, err);
	if (needs_apostrophe(text))
		*cell = text;
	return FL_OK;
}

/* Unquote a cell in place, and move *at from its opening quote to its end. */
static enum fl_code scan_quoted(char **at, char separator, struct fl_line *cell,
				struct fl_error *err)
{
	char *from = *at + 1, *to = *at;

	for (; *from != '"' || *++from == '"'; from++) {
		if (!*from)
			return fl_fail(err, FL_EDATA, "a quote is not closed");
		*to++ = *from;
	}
	from += strspn(from, " ");
	if (*from && *from != separator)
		return fl_fail(err, FL_EDATA,
			       "text follows a closing quote; inside quotes, write a quote twice");
	*cell = (struct fl_line){ *at, (size_t)(to - *at) };
	*at = from;
	return FL_OK;
}

static bool is_graphic(char byte)
{
	return byte > ' ' && byte < 0x7f;
}

enum fl_code fl_cell_take(char **row, char separator, struct fl_cell *taken, struct fl_error *err)
{
	char *at = *row;

	while (*at == ' ')
		at++;

	struct fl_line cell = { at };

	taken->is_quoted = *at == '"';
	if (taken->is_quoted) {
		FL_TRY(scan_quoted(&at, separator, &cell, err));
	} else {
		while (*at && *at != separator)
			at++;
		cell.size = (size_t)(at - cell.text);
	}
	*row = *at ? at + 1 : NULL;
	if (cell.size && !(is_graphic(cell.text[0]) && is_graphic(cell.text[cell.size - 1])))
		cell = fl_line_trim(cell);
	cell.text[cell.size] = '\0';
	taken->text = cell.text;
	return *cell.text == '\'' ? undo_apostrophe(&taken->text, err) : FL_OK;
}

enum fl_code fl_cells_split(struct fl_cells *cells, char *row, char separator, struct fl_error *err)
{
	for (cells->count = 0; row;) {
		struct fl_cell cell;

		FL_TRY(fl_cell_take(&row, separator, &cell, err));
		if (cells->count < FL_CELLS_MAX) {
			cells->is_quoted[cells->count] = cell.is_quoted;
			cells->at[cells->count++] = cell.text;
		} else if (*cell.text) {
			return fl_fail(err, FL_EDATA, "more than %d keys in a record", FL_KEYS_MAX);
		}
	}
	return FL_OK;
}

bool fl_cell_means_total(const char *text)
{
	static const char *const words[] = { "total", "totals",	  "total:",	 "sum",
					     "summe", "subtotal", "grand total", "gesamt" };

	for (size_t i = 0; i < FL_COUNT(words); i++)
		if ((*text | 0x20) == *words[i] && strcasecmp(text, words[i]) == 0)
			return true;
	return false;
}

static bool needs_escapes(const char *text)
{
	const size_t size = strlen(text);

	for (const unsigned char *at = (const unsigned char *)text; *at; at++)
		if (*at < ' ' || *at == 0x7f || (*at == 0xc2 && at[1] < 0xa0))
			return true;
	return fl_line_trim((struct fl_line){ (char *)text, size }).size != size;
}

static void put_plain(struct fl_buffer *row, const char *text, char separator, bool must_quote)
{
	/* In locales that separate lists by semicolons, a spreadsheet splits CSV at those too. */
	const bool has_special = separator == '\t' ? *text == '"' : strpbrk(text, ",;\"") != NULL;
	const bool is_remark =
		*text && fl_line_is_remark((struct fl_line){ (char *)text, strlen(text) });

	if (!must_quote && !has_special && !is_remark) {
		fl_buffer_add_text(row, text);
		return;
	}
	fl_buffer_add_byte(row, '"');
	for (; *text; text++)
		fl_buffer_add(row, *text == '"' ? "\"\"" : text, *text == '"' ? 2 : 1);
	fl_buffer_add_byte(row, '"');
}

void fl_put_cell(struct fl_buffer *row, const char *text, char separator, bool must_quote)
{
	struct fl_buffer guarded = { 0 };
	double number;

	if (needs_escapes(text)) {
		fl_buffer_add_byte(&guarded, '\'');
		fl_put_quoted(&guarded, text);
	} else if (needs_apostrophe(text) && !(*text == '-' && fl_parse_real(text, &number))) {
		fl_buffer_printf(&guarded, "'%s", text);
	}
	put_plain(row, guarded.data ? guarded.data : text, separator, must_quote);
	fl_buffer_free(&guarded);
}
