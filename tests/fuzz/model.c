/* A model in one file. The seeds decide which format is explored. */
#include "models.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct fl_model_options options = { .has_dtype = size % 5 == 0,
						  .dtype = size / 5 % FL_DTYPE_COUNT };
	struct memory_file file = memory_file(data, size);

	check_model(file.path, options, size);
	fl_close(&file.fd);
	return 0;
}
