/* A pack against the base of the stored sample. It gets its closing checksum here, or no change
 * would reach the decoders. */
#include "reduce/pack/pack.h"

#include <stdlib.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/output.h"
#include "harness.h"
#include "model/bytes.h"

#define BASE "tests/data/formats/pack-1/base.safetensors"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct fl_model *base;
	struct fl_buffer bytes = { 0 };
	char *output = scratch_path("unpacked");

	if (!base)
		expect_ok(fl_model_open(&base, BASE, NULL, &error));
	fl_buffer_add(&bytes, data, size);
	fl_add_le(&bytes, fl_checksum(data, size, 0), 8);

	struct memory_file file = memory_file(bytes.data, bytes.size);

	is_accepted(fl_unpack(file.path, base, output, FL_OUTPUT_NO_SYNC, &error), "");
	expect_ok(fl_remove_tree(output, &error));
	fl_close(&file.fd);
	fl_buffer_free(&bytes);
	free(output);
	return 0;
}
