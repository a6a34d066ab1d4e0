/* A kit or a request, as fl-keys list reads them. The checksums of a kit's tar headers are put
 * right, so that changed names and sizes are reached. */
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "harness.h"
#include "net/enrolment.h"

enum {
	TAR_BLOCK = 512,
	TAR_CHECKSUM = 148,
	TAR_MAGIC = 257
};

static void repair_header(char *block)
{
	unsigned sum = 0;

	memset(block + TAR_CHECKSUM, ' ', 8);
	for (size_t i = 0; i < TAR_BLOCK; i++)
		sum += (unsigned char)block[i];
	snprintf(block + TAR_CHECKSUM, 8, "%06o", sum);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fl_buffer bytes = { 0 }, lines = { 0 };

	fl_buffer_add(&bytes, data, size);
	for (size_t at = 0; at + TAR_BLOCK <= size; at += TAR_BLOCK)
		if (memcmp(bytes.data + at + TAR_MAGIC, "ustar", 5) == 0)
			repair_header(bytes.data + at);

	struct memory_file file = memory_file(bytes.data, size);

	if (is_accepted(fl_kit_list(file.path, &lines, &error), file.path))
		expect(lines.size > 0 && fl_utf8_valid(lines.data, lines.size));
	fl_close(&file.fd);
	fl_buffer_free(&bytes);
	fl_buffer_free(&lines);
	return 0;
}
