/* A kit, a request or a reply, as fl-keys list reads them. */
#include <stdlib.h>

#include "base/file.h"
#include "harness.h"
#include "keys/enrolment.h"
#include "tar.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fl_buffer bytes = { 0 }, lines = { 0 };

	fl_buffer_add(&bytes, data, size);
	repair_tar(&bytes);

	struct memory_file file = memory_file(bytes.data, size);

	if (is_accepted(fl_kit_list(file.path, &lines, &error), file.path))
		expect(lines.size > 0 && fl_utf8_valid(lines.data, lines.size));
	fl_close(&file.fd);
	fl_buffer_free(&bytes);
	fl_buffer_free(&lines);
	return 0;
}
