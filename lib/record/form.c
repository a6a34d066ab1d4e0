#include "record/form.h"

#include <string.h>

#include "base/text.h"
#include "record/columns.h"
#include "record/header.h"
#include "record/json.h"

/* Remarks are kept for a while, since one of the last may be a header. */
#define REMARKS_KEPT ((size_t)64 << 10)

/* The first line that is no remark, and how far the rest goes to its end. */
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

	FL_TRY(fl_header_find(source, input->keys, separators, &form->separator, err));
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

	const char named = fl_header_named_separator(first);

	if (named) {
		fl_source_skip(source, end);
	} else if (is_auto && first.text && starts_with_field(first.text)) {
		form->format = FL_INPUT_RECORDS;
		return FL_OK;
	}
	return detect_table(source, input, named, form, err);
}
