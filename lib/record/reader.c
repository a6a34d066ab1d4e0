#include "record/reader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "record/decimal.h"
#include "record/form.h"
#include "record/id_list.h"
#include "record/json.h"
#include "record/table.h"

struct fl_reader {
	struct fl_input input;
	size_t next_operand;
	bool is_open, has_read_fields;
	struct fl_source source;
	enum fl_input_format format;
	struct fl_columns columns;
	struct fl_table table;
	struct fl_json json;
	struct fl_id_list ids;
	struct fl_buffer fields, place; /* `fields` holds the KEY=VALUE operands. */
	struct fl_record record;
};

struct fl_reader *fl_reader_new(const struct fl_input *input)
{
	static char *const standard_input[] = { "-" };
	struct fl_reader *reader = fl_alloc(1, sizeof(*reader));

	reader->input = *input;
	reader->columns.keys = input->keys;
	if (input->operand_count == 0) {
		reader->input.operands = standard_input;
		reader->input.operand_count = 1;
	}
	return reader;
}

/* Outside tables a point is always the decimal mark, but a comma may be one too. */
static enum fl_code rewrite_number(const char *key, char *value, struct fl_error *err)
{
	const unsigned marks = strchr(value, ',') ? fl_decimal_marks(value) : 0;

	if (marks == FL_MARK_EITHER)
		return fl_decimal_refuse(key, value, err);
	if (marks)
		fl_decimal_rewrite(value, marks);
	return FL_OK;
}

/* Normalise the keys and numbers of a record that is not a table's row, and drop absent values. */
static enum fl_code tidy_record(struct fl_reader *reader, struct fl_error *err)
{
	struct fl_record *record = &reader->record;
	size_t kept = 0;

	for (size_t i = 0; i < record->count; i++) {
		const struct fl_column *column = &reader->columns.at[i];
		char *value = (char *)record->fields[i].value; /* The reader's own buffer. */

		FL_TRY(fl_columns_name(&reader->columns, i, record->fields[i].key, err));
		if (!column->name)
			return fl_fail(err, FL_EDATA, "a key is empty");
		if (column->is_number)
			FL_TRY(rewrite_number(column->name, value, err));
		if (fl_column_has_value(column, value))
			record->fields[kept++] = (struct fl_field){ column->name, value };
	}
	record->count = kept;
	return FL_OK;
}

static enum fl_code next_line(struct fl_reader *reader, bool *found, struct fl_error *err)
{
	struct fl_line line;

	do
		FL_TRY(fl_source_take(&reader->source, &line, err));
	while (line.text && fl_line_is_remark(line));
	*found = line.text != NULL;
	return *found ? fl_record_parse(&reader->record, line.text, FL_KEYS_MAX, err) : FL_OK;
}

static enum fl_code next_in_file(struct fl_reader *reader, bool *found, struct fl_error *err)
{
	switch (reader->format) {
	case FL_INPUT_RECORDS:
		FL_TRY(next_line(reader, found, err));
		break;
	case FL_INPUT_IDS:
		FL_TRY(fl_id_list_next(&reader->ids, &reader->record, found, err));
		break;
	case FL_INPUT_JSON:
		FL_TRY(fl_json_next(&reader->json, &reader->record, found, err));
		break;
	default:
		FL_TRY(fl_table_next(&reader->table, &reader->record, err));
		*found = reader->record.count > 0;
		return FL_OK;
	}
	return *found ? tidy_record(reader, err) : FL_OK;
}

static enum fl_code open_file(struct fl_reader *reader, const char *path, struct fl_error *err)
{
	struct fl_form form;

	reader->is_open = true;
	fl_columns_clear(&reader->columns);
	FL_TRY(reader->input.text && fl_text_is(path, "-") ?
		       fl_source_open_text(&reader->source, reader->input.text, err) :
		       fl_source_open(&reader->source, path, reader->input.encoding,
				      reader->input.observer, err));
	FL_TRY(fl_form_detect(&reader->source, &reader->input, &form, err));
	reader->format = form.format;
	reader->json = (struct fl_json){ &reader->source };
	reader->ids = (struct fl_id_list){ &reader->source, &reader->input };
	reader->table = (struct fl_table){ &reader->source, &reader->columns, form.separator };
	return form.separator ? fl_table_start(&reader->table, err) : FL_OK;
}

static void close_file(struct fl_reader *reader)
{
	if (!reader->is_open)
		return;
	fl_source_close(&reader->source);
	fl_columns_clear(&reader->columns);
	fl_buffer_free(&reader->table.header);
	fl_buffer_free(&reader->json.item);
	reader->is_open = false;
}

/* As in awk, a=b is a field and ./a=b a file. */
static bool is_field(const struct fl_input *input, const char *operand)
{
	const size_t length = strcspn(operand, "=/");

	return !input->files_only && length > 0 && operand[length] == '=';
}

static bool is_regular(const char *path)
{
	struct stat status;

	return (fl_text_is(path, "-") ? fstat(STDIN_FILENO, &status) : stat(path, &status)) == 0 &&
	       S_ISREG(status.st_mode);
}

bool fl_input_never_blocks(const struct fl_input *input)
{
	for (size_t i = 0; i < input->operand_count; i++)
		if (!is_field(input, input->operands[i]) && !is_regular(input->operands[i]))
			return false;
	return input->operand_count || is_regular("-");
}

static enum fl_code check_field(const struct fl_input *input, const char *operand,
				struct fl_error *err)
{
	if (!fl_utf8_valid(operand, strlen(operand)))
		return fl_fail(err, FL_EDATA, "%.60s is not UTF-8", operand);
	if (fl_form_hides_field(operand, input->keys))
		return fl_fail(err, FL_EDATA,
			       "\"%.60s\" holds several fields; give each as an operand of its own",
			       operand);
	return FL_OK;
}

static enum fl_code read_fields(struct fl_reader *reader, struct fl_error *err)
{
	const struct fl_input *input = &reader->input;
	struct fl_record *record = &reader->record;

	for (size_t i = 0; i < input->operand_count; i++) {
		if (!is_field(input, input->operands[i]))
			continue;
		FL_TRY(check_field(input, input->operands[i], err));
		fl_buffer_add(&reader->fields, input->operands[i], strlen(input->operands[i]) + 1);
	}
	if (reader->fields.size > FL_LINE_MAX + 1) /* One line would not count the last NUL. */
		return fl_fail(err, FL_EDATA, "the fields are longer than 1 MiB");
	record->count = 0;
	for (size_t at = 0; at < reader->fields.size;) {
		char *key = reader->fields.data + at, *value = key;

		if (record->count == FL_KEYS_MAX)
			return fl_fail(err, FL_EDATA, "more than %d keys in a record", FL_KEYS_MAX);
		at += strlen(key) + 1;
		strsep(&value, "=");
		record->fields[record->count++] = (struct fl_field){ key, value };
	}
	return tidy_record(reader, err);
}

static enum fl_code advance(struct fl_reader *reader, bool *found, struct fl_error *err)
{
	for (;;) {
		if (reader->is_open) {
			FL_TRY(next_in_file(reader, found, err));
			if (*found)
				return FL_OK;
			close_file(reader);
		}
		if (reader->next_operand == reader->input.operand_count)
			return FL_OK;

		const char *operand = reader->input.operands[reader->next_operand++];

		if (!is_field(&reader->input, operand)) {
			FL_TRY(open_file(reader, operand, err));
		} else if (!reader->has_read_fields) {
			*found = reader->has_read_fields = true;
			return read_fields(reader, err);
		}
	}
}

enum fl_code fl_reader_next(struct fl_reader *reader, struct fl_record **record,
			    struct fl_error *err)
{
	bool found = false;
	const enum fl_code code = advance(reader, &found, err);

	*record = code == FL_OK && found ? &reader->record : NULL;
	return code == FL_EDATA ? fl_fail_at(err, "%s", fl_reader_place(reader)) : code;
}

const char *fl_reader_file(const struct fl_reader *reader)
{
	return reader->is_open ? reader->source.name : "command line";
}

const char *fl_reader_place(struct fl_reader *reader)
{
	if (!reader->is_open)
		return fl_reader_file(reader);
	fl_buffer_resize(&reader->place, 0);
	fl_buffer_printf(&reader->place, "%s:%" PRIu64, reader->source.name, reader->source.place);
	return fl_buffer_text(&reader->place);
}

void fl_reader_free(struct fl_reader *reader)
{
	if (!reader)
		return;
	close_file(reader);
	fl_columns_clear(&reader->columns);
	fl_buffer_free(&reader->fields);
	fl_buffer_free(&reader->place);
	free(reader);
}

enum fl_code fl_read_records(const struct fl_input *input, fl_record_visitor *visit, void *context,
			     struct fl_error *err)
{
	struct fl_reader *reader = fl_reader_new(input);
	struct fl_record *record;
	enum fl_code code;

	while ((code = fl_reader_next(reader, &record, err)) == FL_OK && record)
		if (visit(context, record, err) != FL_OK) {
			code = fl_fail_at(err, "%s", fl_reader_place(reader));
			break;
		}
	fl_reader_free(reader);
	return code;
}
