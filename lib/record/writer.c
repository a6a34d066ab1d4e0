#include "record/writer.h"

#include <search.h>
#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"
#include "record/cells.h"
#include "record/columns.h"
#include "record/json.h"

/* A set of keys that keeps the order in which they were added. */
struct keys {
	char **at;
	size_t count, capacity;
	void *tree;
};

struct fl_writer {
	FILE *stream;
	enum fl_output_format format;
	struct keys fields, declared, seen;
	struct fl_buffer line, held; /* `held`: a table's records, until its columns are known. */
	bool has_header;
};

static bool has_key(const struct keys *keys, const char *key)
{
	return tfind(key, &keys->tree, fl_text_order) != NULL;
}

static void add_key(struct keys *keys, const char *key)
{
	if (has_key(keys, key))
		return;
	keys->at = fl_grow(keys->at, &keys->capacity, keys->count + 1, sizeof(*keys->at));
	keys->at[keys->count] = fl_strdup(key);
	if (!tsearch(keys->at[keys->count++], &keys->tree, fl_text_order))
		fl_out_of_memory();
}

static void free_keys(struct keys *keys)
{
	tdestroy(keys->tree, free);
	free(keys->at);
}

static void destroy(struct fl_writer *writer)
{
	free_keys(&writer->fields);
	free_keys(&writer->declared);
	free_keys(&writer->seen);
	fl_buffer_free(&writer->line);
	fl_buffer_free(&writer->held);
	free(writer);
}

struct fl_writer *fl_writer_new(FILE *stream, const struct fl_listing *listing)
{
	struct fl_writer *writer = fl_alloc(1, sizeof(*writer));
	char *fields = fl_strdup(listing->fields ? listing->fields : "");

	*writer = (struct fl_writer){ stream, listing->format };
	for (char *rest = fields, *key; (key = strsep(&rest, ","));) {
		fl_key_fold(key);
		if (*key)
			add_key(&writer->fields, key);
	}
	free(fields);
	return writer;
}

enum fl_code fl_listing_check(const struct fl_listing *listing,
			      enum fl_code (*check)(void *context, const char *key,
						    struct fl_error *err),
			      void *context, struct fl_error *err)
{
	struct fl_writer *writer = fl_writer_new(NULL, listing);
	enum fl_code code = FL_OK;

	for (size_t i = 0; i < writer->fields.count && code == FL_OK; i++)
		code = check(context, writer->fields.at[i], err);
	destroy(writer);
	return code;
}

void fl_writer_declare(struct fl_writer *writer, const char *key)
{
	add_key(&writer->declared, key);
}

enum fl_code fl_writer_check_fields(const struct fl_writer *writer, struct fl_error *err)
{
	for (size_t i = 0; writer->declared.count && i < writer->fields.count; i++) {
		struct fl_buffer known = { 0 };

		if (has_key(&writer->declared, writer->fields.at[i]))
			continue;
		for (size_t k = 0; k < writer->declared.count; k++)
			fl_buffer_printf(&known, "%s%s", k ? ", " : "", writer->declared.at[k]);
		fl_error_set(err, FL_EUSAGE, "--fields: \"%s\" is not one of %s",
			     writer->fields.at[i], fl_buffer_text(&known));
		fl_buffer_free(&known);
		return fl_failure(err);
	}
	return FL_OK;
}

static void end_line(struct fl_writer *writer)
{
	fl_put_end(&writer->line);
	fwrite_unlocked(writer->line.data, 1, writer->line.size, writer->stream);
	fl_buffer_resize(&writer->line, 0);
}

/* Ids and checksums are text, even where they happen to be all digits. */
static bool is_json_number(const char *key, const char *value)
{
	return fl_json_is_number(value) && !fl_text_is(key, "id") && !fl_text_ends(key, "xxh3");
}

static void put_member(struct fl_buffer *line, const char *key, const char *value)
{
	if (line->size > 1)
		fl_buffer_add_byte(line, ',');
	fl_put_quoted(line, key);
	fl_buffer_add_byte(line, ':');
	if (is_json_number(key, value))
		fl_buffer_add_text(line, value);
	else
		fl_put_quoted(line, value);
}

/* Write a record as a line of fields or of JSON, where each value comes with its key. */
static void write_keyed(struct fl_writer *writer, const struct fl_record *record)
{
	const bool is_json = writer->format == FL_FORMAT_JSONL;
	const struct keys *fields = &writer->fields;

	if (is_json)
		fl_buffer_add_byte(&writer->line, '{');
	for (size_t i = 0; i < (fields->count ? fields->count : record->count); i++) {
		const char *key = fields->count ? fields->at[i] : record->fields[i].key;
		const char *value =
			fields->count ? fl_record_get(record, key) : record->fields[i].value;

		if (value)
			(is_json ? put_member : fl_put)(&writer->line, key, value);
	}
	if (is_json)
		fl_buffer_add_byte(&writer->line, '}');
	end_line(writer);
}

static bool is_table(const struct fl_writer *writer)
{
	return writer->format == FL_FORMAT_CSV || writer->format == FL_FORMAT_TSV;
}

static const struct keys *table_columns(const struct fl_writer *writer)
{
	return writer->fields.count ? &writer->fields : &writer->declared;
}

/* Write a table's row, or its header if `record` is NULL. */
static void write_row(struct fl_writer *writer, const struct fl_record *record)
{
	const struct keys *columns = table_columns(writer);
	/* One column shows no separator and is read as CSV, so it is quoted as CSV. */
	const char separator = writer->format == FL_FORMAT_CSV || columns->count == 1 ? ',' : '\t';

	for (size_t i = 0; i < columns->count; i++) {
		const char *key = columns->at[i],
			   *value = record ? fl_record_get(record, key) : key;

		if (i > 0)
			fl_buffer_add_byte(&writer->line, separator);
		if (!value)
			continue;
		/* Quote a value that would otherwise read as a header or a row of totals. */
		fl_put_cell(&writer->line, value, separator,
			    record && (strcasecmp(value, key) == 0 || fl_cell_means_total(value)));
	}
	end_line(writer);
}

static void write_header(struct fl_writer *writer)
{
	if (!writer->has_header && table_columns(writer)->count)
		write_row(writer, NULL);
	writer->has_header = true;
}

void fl_writer_put(struct fl_writer *writer, const struct fl_record *record)
{
	if (!is_table(writer)) {
		write_keyed(writer, record);
	} else if (table_columns(writer)->count) {
		write_header(writer);
		write_row(writer, record);
	} else {
		for (size_t i = 0; i < record->count; i++)
			add_key(&writer->seen, record->fields[i].key);
		fl_put_record(&writer->held, record);
		fl_put_end(&writer->held);
	}
}

static void visit_lines(struct fl_writer *writer, const char *lines,
			void (*visit)(struct fl_writer *writer, const struct fl_record *record))
{
	char *copy = fl_strdup(lines);
	struct fl_record record;
	struct fl_error err;

	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
		if (fl_record_parse(&record, line, FL_FIELDS_MAX, &err) != FL_OK)
			abort(); /* Lines from fl_put always parse. */
		if (record.count)
			visit(writer, &record);
	}
	free(copy);
}

void fl_writer_put_lines(struct fl_writer *writer, const char *lines)
{
	if (writer->format == FL_FORMAT_RECORDS && !writer->fields.count)
		fputs_unlocked(lines, writer->stream);
	else
		visit_lines(writer, lines, fl_writer_put);
}

static void declare_keys(struct fl_writer *writer, const struct fl_record *record)
{
	for (size_t i = 0; i < record->count; i++)
		fl_writer_declare(writer, record->fields[i].key);
}

enum fl_code fl_listing_check_lines(const struct fl_listing *listing, const char *known,
				    const char *lines, struct fl_error *err)
{
	struct fl_writer *writer = fl_writer_new(NULL, listing);
	char *copy = fl_strdup(known);

	for (char *rest = copy, *key; (key = strsep(&rest, " "));)
		fl_writer_declare(writer, key);
	if (fl_writer_check_fields(writer, err) != FL_OK)
		visit_lines(writer, lines, declare_keys);

	const enum fl_code code = fl_writer_check_fields(writer, err);

	free(copy);
	destroy(writer);
	return code;
}

void fl_writer_close(struct fl_writer *writer)
{
	if (!writer)
		return;
	for (size_t i = 0; i < writer->seen.count; i++)
		fl_writer_declare(writer, writer->seen.at[i]);
	if (is_table(writer))
		write_header(writer);
	if (writer->seen.count)
		fl_writer_put_lines(writer, writer->held.data);
	destroy(writer);
}

void fl_writer_end(struct fl_writer *writer, enum fl_code code)
{
	if (code == FL_OK)
		fl_writer_close(writer);
	else if (writer)
		destroy(writer);
}
