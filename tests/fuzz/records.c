/* Records and tables. What is accepted is sound, and reads back the same from each output form. */
#include <stdlib.h>

#include "base/file.h"
#include "base/text.h"
#include "harness.h"
#include "record/reader.h"
#include "record/writer.h"

static const struct fl_key keys[] = {
	{ "id", FL_ID_ALIASES },
	{ "samples", FL_SAMPLES_ALIASES, true },
	{ "loss", NULL, true },
	{ 0 },
};

struct reading {
	struct fl_buffer lines; /* With their keys sorted, as a table may reorder them. */
	bool lacks_an_id;
};

static int by_key(const void *a, const void *b)
{
	return strcmp(((const struct fl_field *)a)->key, ((const struct fl_field *)b)->key);
}

static enum fl_code take_record(void *context, struct fl_record *record, struct fl_error *err)
{
	struct reading *reading = context;

	expect(record->count <= FL_KEYS_MAX);
	qsort(record->fields, record->count, sizeof(*record->fields), by_key);
	for (size_t i = 0; i < record->count; i++) {
		const struct fl_field *field = &record->fields[i];

		expect(fl_key_valid(field->key) && fl_utf8_valid(field->key, strlen(field->key)));
		expect(*field->value && fl_utf8_valid(field->value, strlen(field->value)));
		expect(i == 0 || by_key(field - 1, field) != 0);
	}
	reading->lacks_an_id |= !fl_record_get(record, "id");
	fl_put_record(&reading->lines, record);
	fl_put_end(&reading->lines);
	return FL_OK;
}

static bool read_bytes(struct reading *reading, const void *bytes, size_t size,
		       enum fl_input_format format)
{
	struct memory_file file = memory_file(bytes, size);
	char *operands[] = { file.path };
	const struct fl_input input = { operands, 1, .format = format, .keys = keys };
	const enum fl_code code = fl_read_records(&input, take_record, reading, &error);

	fl_close(&file.fd);
	return is_accepted(code, file.path);
}

static void write_and_read_back(const struct fl_buffer *lines, enum fl_output_format format)
{
	static const enum fl_input_format readers[] = { [FL_FORMAT_RECORDS] = FL_INPUT_RECORDS,
							[FL_FORMAT_TSV] = FL_INPUT_TSV,
							[FL_FORMAT_CSV] = FL_INPUT_CSV,
							[FL_FORMAT_JSONL] = FL_INPUT_JSON };
	const struct fl_listing listing = { format };
	struct fl_buffer written = { 0 };
	struct reading again = { 0 };
	FILE *stream = open_memstream(&written.data, &written.size);
	struct fl_writer *writer = fl_writer_new(stream, &listing);

	fl_writer_put_lines(writer, fl_buffer_text(lines));
	fl_writer_close(writer);
	fclose(stream);
	/* The columns of many records may be too many for one table, and so on: a refusal is safe.
	 */
	if (read_bytes(&again, written.data, written.size, readers[format]))
		expect_same(&again.lines, lines);
	fl_buffer_free(&again.lines);
	fl_buffer_free(&written);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const enum fl_input_format formats[] = { FL_INPUT_AUTO, 1 + size % FL_INPUT_IDS };

	for (size_t i = 0; i < FL_COUNT(formats); i++) {
		struct reading reading = { 0 };

		if (read_bytes(&reading, data, size, formats[i]) && !reading.lacks_an_id)
			write_and_read_back(&reading.lines, (size + i) % (FL_FORMAT_JSONL + 1));
		fl_buffer_free(&reading.lines);
	}
	return 0;
}
