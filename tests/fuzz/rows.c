/* A table as fl-split reads it. Its head and its rows, joined, must read as the same rows again,
 * since each client's file is made so. */
#include "base/file.h"
#include "harness.h"
#include "split/raw_rows.h"

/* Append the head and the rows to `table`, and each row's value to `values`. */
static bool read_rows(const void *bytes, size_t size, struct fl_raw_rows_options options,
		      struct fl_buffer *table, struct fl_buffer *values)
{
	struct memory_file file = memory_file(bytes, size);
	struct fl_raw_rows rows;

	options.path = file.path;

	enum fl_code code = fl_raw_rows_open(&rows, &options, &error);

	fl_buffer_add(table, fl_buffer_text(&rows.head), rows.head.size);
	while (code == FL_OK && (code = fl_raw_rows_next(&rows, &error)) == FL_OK &&
	       rows.row.size) {
		fl_buffer_add(table, rows.row.data, rows.row.size);
		fl_buffer_printf(values, "%s\n", fl_buffer_text(&rows.value));
	}
	fl_raw_rows_close(&rows);
	fl_close(&file.fd);
	return is_accepted(code, "");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct fl_raw_rows_options ways[] = { { .column = "y" },
							   { .column = "2", .has_no_header = true },
							   { 0 } };

	for (size_t i = 0; i < FL_COUNT(ways); i++) {
		struct fl_buffer tables[2] = { 0 }, values[2] = { 0 };

		if (read_rows(data, size, ways[i], &tables[0], &values[0]) && values[0].size) {
			expect(read_rows(tables[0].data, tables[0].size, ways[i], &tables[1],
					 &values[1]));
			expect_same(&values[1], &values[0]);
		}
		for (size_t k = 0; k < 2; k++) {
			fl_buffer_free(&tables[k]);
			fl_buffer_free(&values[k]);
		}
	}
	return 0;
}
