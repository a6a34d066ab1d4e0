#include "model/convert.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"

static enum fl_code copy_values(struct fl_model *model, struct fl_model_output *output, char *block,
				const struct fl_observer *observer, struct fl_error *err)
{
	const struct fl_layout *layout = fl_model_layout(model);

	for (size_t i = 0; i < layout->count; i++) {
		const struct fl_tensor *tensor = &layout->tensors[i];
		const size_t width = fl_dtype_size(tensor->dtype), batch = FL_BLOCK_SIZE / width;

		for (uint64_t first = 0; first < tensor->count; first += batch) {
			const size_t count = FL_MIN(tensor->count - first, batch);

			FL_TRY(fl_model_read(model, i, first, count, block, err));
			FL_TRY(fl_model_write(output, i, first, count, block, err));
			fl_progress(observer, "converting",
				    tensor->offset + (first + count) * width, layout->bytes);
		}
	}
	FL_TRY(fl_model_verify(model, err));
	return fl_model_commit(output, err);
}

enum fl_code fl_model_convert(struct fl_model *model, const char *path,
			      struct fl_model_output_options options, struct fl_error *err)
{
	struct fl_model_output *output;

	options.like = model;
	FL_TRY(fl_model_create(&output, path, fl_model_layout(model), &options, err));

	char *block = fl_resize(NULL, FL_BLOCK_SIZE, 1);
	const enum fl_code code = copy_values(model, output, block, options.observer, err);

	free(block);
	fl_model_output_close(output);
	return code;
}
