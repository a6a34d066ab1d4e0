/* A table as fl-split reads it. The rows must be the file's own bytes, in order, and none twice. */
#include "base/file.h"
#include "base/text.h"
#include "harness.h"
#include "split/raw_rows.h"

#define LINE_END_MAX 8 /* CR and LF in UTF-32. The last row may have been given them. */

/* Find the row in the bytes from *at on, and move *at past it. */
static void expect_next(const uint8_t **at, const uint8_t *end, const struct fl_buffer *row)
{
	const size_t size = row->size > LINE_END_MAX ? row->size - LINE_END_MAX : 0;
	const uint8_t *found = memmem(*at, (size_t)(end - *at), row->data, size);

	expect(found);
	*at = found + size;
}

static void check_rows(const uint8_t *data, size_t size, struct fl_raw_rows_options options)
{
	struct memory_file file = memory_file(data, size);
	const uint8_t *at = data;
	struct fl_raw_rows rows;

	options.path = file.path;

	enum fl_code code = fl_raw_rows_open(&rows, &options, &error);

	while (code == FL_OK && (code = fl_raw_rows_next(&rows, &error)) == FL_OK &&
	       rows.row.size) {
		expect_next(&at, data + size, &rows.row);
		expect(strlen(fl_buffer_text(&rows.value)) == rows.value.size);
	}
	is_accepted(code, "");
	fl_raw_rows_close(&rows);
	fl_close(&file.fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_rows(data, size, (struct fl_raw_rows_options){ .column = "y" });
	check_rows(data, size,
		   (struct fl_raw_rows_options){ .column = "2", .has_no_header = true });
	check_rows(data, size, (struct fl_raw_rows_options){ 0 });
	return 0;
}
