#include "model/convert.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"

/* Where each tensor of a copy comes from: `model` if its name passes the filter, else `rest`. */
struct sources {
	struct fl_model *model, *rest;
	struct fl_tensor_filter filter;
};

static enum fl_code copy_values(struct sources sources, const struct fl_layout *layout,
				struct fl_model_output *output, char *block,
				const struct fl_observer *observer, struct fl_error *err)
{
	for (size_t i = 0; i < layout->count; i++) {
		const struct fl_tensor *tensor = &layout->tensors[i];
		const size_t width = fl_dtype_size(tensor->dtype), batch = FL_BLOCK_SIZE / width;
		const bool is_own = !sources.rest ||
				    sources.filter.passes(sources.filter.context, tensor->name);
		struct fl_model *from = is_own ? sources.model : sources.rest;
		const struct fl_layout *its = fl_model_layout(from);
		const size_t index = (size_t)(fl_layout_find(its, tensor->name) - its->tensors);

		for (uint64_t first = 0; first < tensor->count; first += batch) {
			const size_t count = FL_MIN(tensor->count - first, batch);

			FL_TRY(fl_model_read(from, index, first, count, block, err));
			FL_TRY(fl_model_write(output, i, first, count, block, err));
			fl_progress(observer, "converting",
				    tensor->offset + (first + count) * width, layout->bytes);
		}
	}
	FL_TRY(fl_model_verify(sources.model, err));
	return fl_model_commit(output, err);
}

static enum fl_code write_copy(struct sources sources, const struct fl_layout *layout,
			       const char *path, const struct fl_model_output_options *options,
			       struct fl_error *err)
{
	struct fl_model_output *output;

	FL_TRY(fl_model_create(&output, path, layout, options, err));

	char *block = fl_resize(NULL, FL_BLOCK_SIZE, 1);
	const enum fl_code code =
		copy_values(sources, layout, output, block, options->observer, err);

	free(block);
	fl_model_output_close(output);
	return code;
}

enum fl_code fl_model_convert(struct fl_model *model, const char *path,
			      struct fl_model_output_options options, struct fl_error *err)
{
	options.like = model;
	return write_copy((struct sources){ model }, fl_model_layout(model), path, &options, err);
}

enum fl_code fl_model_extract(struct fl_model *model, struct fl_tensor_filter filter,
			      struct fl_model *rest, const char *path, unsigned flags,
			      struct fl_error *err)
{
	const struct fl_model_output_options options = { .like = rest ? rest : model,
							 .metadata_like = model,
							 .flags = flags };
	struct fl_layout part;

	fl_layout_filter(&part, fl_model_layout(model), filter, NULL);

	const enum fl_code code =
		write_copy((struct sources){ model, rest, filter },
			   rest ? fl_model_layout(rest) : &part, path, &options, err);

	fl_layout_free(&part);
	return code;
}
