#include "record/form.h"

#include <string.h>
#include <strings.h>

#include "base/number.h"
#include "base/text.h"
#include "record/cells.h"
#include "record/columns.h"
#include "record/json.h"

/* This many bytes of leading remarks stay in the source, since the last may be a header. */
#define REMARKS_KEPT ((size_t)64 << 10)
#define ID_SCORE 4 /* The id scores most, since a title may say "round" but hardly "id". */

struct candidate {
	size_t start; /* The row's offset in the source's unread text. */
	char separator;
	unsigned score;
	size_t filled, numbers; /* Counts of cells. */
	bool has_id, is_comment, is_one_word;
};

struct search {
	struct fl_source *source;
	const struct fl_key *keys;
	struct fl_buffer copy;
};

/* The separator that Excel's line "sep=;" names, or 0 for any other line. */
static char named_separator(struct fl_line line)
{
	const size_t quote = line.size > 0 && line.text[0] == '"';

	if (line.size != 5 + 2 * quote || strncasecmp(line.text + quote, "sep=", 4) != 0 ||
	    !strchr(",;\t|:", line.text[4 + quote]))
		return 0;
	return line.text[4 + quote];
}

static void score_cells(struct candidate *row, const struct fl_cells *cells,
			const struct fl_key *keys)
{
	for (size_t i = 0; i < cells->count; i++) {
		const struct fl_key *key = fl_key_find(keys, cells->at[i]);
		const bool is_id = key && fl_text_is(key->name, "id");
		double number;

		row->filled += *cells->at[i] != '\0';
		row->numbers += fl_parse_real(cells->at[i], &number);
		row->score += key && !is_id;
		row->has_id |= is_id;
	}
	row->score += row->has_id ? ID_SCORE : 0;
	row->is_one_word = row->filled == 1 && !strchr(cells->at[0], ' ');
}

/* Fill in a candidate that has its start and separator. */
static enum fl_code score_row(struct search *search, struct candidate *row, struct fl_error *err)
{
	size_t offset = row->start;
	struct fl_line line;
	struct fl_cells cells;
	struct fl_error ignored;

	FL_TRY(fl_row_peek(search->source, row->separator, &offset, &line, err));
	if (!line.text)
		return FL_OK;
	row->is_comment = line.text[0] == '#';
	fl_buffer_resize(&search->copy, 0);
	fl_buffer_add(&search->copy, line.text, line.size);
	/* A title need not be a well-formed row, and a header's fault is reported later. */
	if (fl_cells_split(&cells, search->copy.data + row->is_comment, row->separator, &ignored) ==
		    FL_OK ||
	    cells.count > 0)
		score_cells(row, &cells, search->keys);
	return FL_OK;
}

/* NumPy writes its header as a comment, so a comment can win, but only if no other row does. */
static bool is_better(const struct candidate *row, const struct candidate *best, bool is_first)
{
	if (row->is_comment)
		return row->has_id && row->filled > 1 && (!best->score || best->is_comment);
	if (!row->has_id && !is_first && row->score < 2)
		return false;
	return row->score > (best->is_comment && row->has_id ? 0 : best->score);
}

static enum fl_code find_best(struct search *search, const char *separators, struct candidate *best,
			      struct fl_error *err)
{
	size_t offset = 0;

	for (int lines = 0; lines <= FL_TITLE_LINES_MAX && offset <= FL_LINE_MAX;) {
		const size_t start = offset;
		struct fl_line line;

		FL_TRY(fl_source_peek(search->source, &offset, &line, err));
		if (!line.text)
			break;

		const bool is_remark = fl_line_is_remark(line);

		for (const char *separator = separators; *separator; separator++) {
			struct candidate row = { start, *separator };

			FL_TRY(score_row(search, &row, err));
			if (is_better(&row, best, lines == 0))
				*best = row;
		}
		lines += !is_remark;
	}
	return FL_OK;
}

/* Skip the lines above the header. Fail if one of them looks like data. */
static enum fl_code skip_title(struct search *search, const struct candidate *header,
			       struct fl_error *err)
{
	for (size_t left = header->start; left > 0;) {
		struct candidate row = { 0, header->separator };
		struct fl_line line;
		size_t size = 0;

		FL_TRY(score_row(search, &row, err));
		FL_TRY(fl_source_peek(search->source, &size, &line, err));
		FL_TRY(fl_source_take(search->source, &line, err));
		left -= size;
		if (!row.is_comment && !fl_line_is_remark(line) && row.filled >= header->filled &&
		    (row.numbers || row.has_id || row.is_one_word))
			return fl_fail(err, FL_EDATA,
				       "this looks like data, but stands above the header; "
				       "move it below, or put # before it");
	}
	fl_source_skip(search->source, header->is_comment);
	return FL_OK;
}

/* Move the source to the header: the early row that names the most `keys` when split by one of
 * `separators`. If no row names any, *separator is 0 and the source does not move. */
static enum fl_code find_header(struct fl_source *source, const struct fl_key *keys,
				const char *separators, char *separator, struct fl_error *err)
{
	struct search search = { source, keys };
	struct candidate best = { 0 };
	enum fl_code code = find_best(&search, separators, &best, err);

	*separator = best.separator;
	if (code == FL_OK)
		code = skip_title(&search, &best, err);
	fl_buffer_free(&search.copy);
	return code;
}

/* Peek at the first line that is not a remark. *end is the offset just past that line. */
static enum fl_code peek_content(struct fl_source *source, struct fl_line *line, size_t *end,
				 struct fl_error *err)
{
	for (*end = 0;;) {
		const size_t start = *end;

		FL_TRY(fl_source_peek(source, end, line, err));
		if (line->size > FL_LINE_MAX) {
			fl_source_skip(source, start);
			source->place = source->line;
			*end -= start;
			return FL_OK;
		}
		if (!line->text || !fl_line_is_remark(*line))
			return FL_OK;
		if (*end > REMARKS_KEPT) {
			fl_source_skip(source, *end);
			*end = 0;
		}
	}
}

static bool starts_with_field(const char *text)
{
	text += strspn(text, " \t");

	const size_t length = strcspn(text, "= \t\n\",;");

	return length > 0 && text[length] == '=';
}

/* The key that the first `length` bytes of `word` stand for, if any. */
static const struct fl_key *find_word(const struct fl_key *keys, const char *word, size_t length)
{
	char copy[32] = "";

	if (length >= sizeof(copy))
		return NULL;
	memcpy(copy, word, length);
	return fl_key_find(keys, copy);
}

bool fl_form_hides_field(const char *text, const struct fl_key *keys)
{
	while ((text = strchr(text, ' '))) {
		const size_t length = strcspn(++text, "= ");

		if (text[length] == '=' && find_word(keys, text, length))
			return true;
	}
	return false;
}

static bool is_header_with_spaces(const char *line, const struct fl_key *keys)
{
	const struct fl_key *first = find_word(keys, line, strcspn(line, " "));

	return first && fl_text_is(first->name, "id") && strchr(line, ' ');
}

enum fl_code fl_form_check_id(const char *line, const struct fl_key *keys, struct fl_error *err)
{
	const char *cause = NULL;

	if (*line == '#')
		cause = "may be an id or a comment; put a space after the #";
	else if (fl_json_starts((struct fl_line){ (char *)line, strlen(line) }))
		cause = "is JSON, but the lines above it are not; remove those";
	else if (starts_with_field(line) || fl_form_hides_field(line, keys))
		cause = "has KEY=VALUE among bare ids; make every line a record";
	else if (strpbrk(line, ",;\t") || *line == '"')
		cause = "looks like a table's row, but no header names a column id; add one";
	else if (is_header_with_spaces(line, keys))
		cause = "looks like a header; separate the columns by commas or tabs";
	if (!cause)
		return FL_OK;
	return fl_fail(err, FL_EDATA, "\"%.40s\" %s, or give --input-format ids", line, cause);
}

static enum fl_code detect_table(struct fl_source *source, const struct fl_input *input, char named,
				 struct fl_form *form, struct fl_error *err)
{
	const char only[] = { named, '\0' };
	const char *separators = named			       ? only :
				 input->format == FL_INPUT_TSV ? "\t" :
				 input->format == FL_INPUT_CSV ? ",;" :
								 ",;\t|";

	FL_TRY(find_header(source, input->keys, separators, &form->separator, err));
	if (!form->separator && (named || input->format != FL_INPUT_AUTO))
		form->separator = separators[0];
	form->format = form->separator ? FL_INPUT_CSV : FL_INPUT_IDS;
	return FL_OK;
}

enum fl_code fl_form_detect(struct fl_source *source, const struct fl_input *input,
			    struct fl_form *form, struct fl_error *err)
{
	const bool is_auto = input->format == FL_INPUT_AUTO;
	struct fl_line first;
	size_t end;

	*form = (struct fl_form){ input->format };
	if (!is_auto && input->format != FL_INPUT_CSV && input->format != FL_INPUT_TSV)
		return FL_OK;
	FL_TRY(peek_content(source, &first, &end, err));
	if (is_auto && fl_json_starts(first)) {
		form->format = FL_INPUT_JSON;
		return FL_OK;
	}
	FL_TRY(fl_line_check(first, err));

	const char named = named_separator(first);

	if (named) {
		fl_source_skip(source, end);
	} else if (is_auto && first.text && starts_with_field(first.text)) {
		form->format = FL_INPUT_RECORDS;
		return FL_OK;
	}
	return detect_table(source, input, named, form, err);
}
