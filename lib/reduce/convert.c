#include "reduce/convert.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "reduce/cast.h"

#define BATCH (FL_BLOCK_SIZE / sizeof(float)) /* Elements. */

struct copy {
	struct fl_model *model, *rest; /* If there is a `rest`, it gives what is not chosen. */
	const struct fl_tensor_choice *choice;
	const struct fl_layout *layout;
	size_t *origins; /* Each tensor's index in the models, or NULL if that is its own. */
};

static struct fl_model *source_of(const struct copy *copy, size_t tensor)
{
	const bool is_own =
		!copy->rest || (fl_choice_takes(copy->choice, copy->layout->tensors[tensor].name) &&
				fl_model_holding(copy->model, tensor).is_present);

	return is_own ? copy->model : copy->rest;
}

static bool have_one_source(const void *copy, size_t first, size_t second)
{
	return source_of(copy, first) == source_of(copy, second);
}

/* Each of the two `blocks` has room for a batch of any type. */
static enum fl_code copy_tensor(const struct copy *copy, size_t index,
				struct fl_model_output *output, double (*blocks)[BATCH],
				const struct fl_observer *observer, struct fl_error *err)
{
	const struct fl_tensor *tensor = &copy->layout->tensors[index];
	const size_t origin = copy->origins ? copy->origins[index] : index;
	struct fl_model *source = source_of(copy, index);
	const enum fl_dtype dtype = fl_model_holding(source, origin).dtype;
	const bool casts = dtype != tensor->dtype;

	for (uint64_t first = 0; first < tensor->count; first += BATCH) {
		const size_t count = FL_MIN(tensor->count - first, BATCH);

		FL_TRY(fl_model_read(source, origin, first, count, blocks[0], err));

		const size_t cast =
			casts ? fl_cast(blocks[1], tensor->dtype, blocks[0], dtype, count) : count;

		if (cast < count)
			return fl_fail(err, FL_EDATA, "%s: tensor %s: element %ju overflows %s",
				       fl_model_name(source), tensor->name,
				       (uintmax_t)(first + cast), fl_dtype_name(tensor->dtype));
		FL_TRY(fl_model_write(output, index, first, count, blocks[casts], err));
		fl_progress(observer, "converting",
			    tensor->offset + (first + count) * fl_dtype_size(tensor->dtype),
			    copy->layout->bytes);
	}
	return FL_OK;
}

static enum fl_code write_copy(const struct copy *copy, const char *path,
			       struct fl_model_output_options options, struct fl_error *err)
{
	struct fl_model_output *output;

	options.stay_tied = have_one_source;
	options.context = copy;
	FL_TRY(fl_model_create(&output, path, copy->layout, &options, err));

	double(*blocks)[BATCH] = fl_resize(NULL, 2, sizeof(*blocks));
	enum fl_code code = FL_OK;

	for (size_t i = 0; code == FL_OK && i < copy->layout->count; i++)
		code = copy_tensor(copy, i, output, blocks, options.observer, err);
	if (code == FL_OK)
		code = fl_model_verify(copy->model, err);
	if (code == FL_OK)
		code = fl_model_commit(output, err);
	free(blocks);
	fl_model_output_close(output);
	return code;
}

/* Fill in the copy's layout, and the origin of each of its tensors. */
static enum fl_code lay_out(const struct fl_layout *old, const struct fl_conversion *conversion,
			    struct fl_layout *layout, size_t *origins, struct fl_error *err)
{
	const char *prefix = conversion->prefix ? conversion->prefix : "";
	size_t *added = fl_alloc(old->count, sizeof(*added));
	enum fl_code code = FL_OK;
	bool has_prefix = !conversion->prefix;

	for (size_t i = 0; code == FL_OK && i < old->count; i++) {
		const struct fl_tensor *tensor = &old->tensors[i];
		const bool strips =
			fl_text_starts(tensor->name, prefix) && tensor->name[strlen(prefix)];
		const bool casts = conversion->casts && fl_dtype_is_float(tensor->dtype);

		if (!fl_choice_takes(conversion->choice, tensor->name))
			continue;
		has_prefix |= strips;
		added[layout->count] = i;
		code = fl_layout_add(layout, tensor->name + (strips ? strlen(prefix) : 0),
				     casts ? conversion->dtype : tensor->dtype, tensor->rank,
				     tensor->shape, err);
	}
	if (code == FL_OK && !has_prefix)
		code = fl_fail(err, FL_EUSAGE,
			       "--strip-prefix: no tensor's name starts with \"%s\"", prefix);
	if (code == FL_OK && fl_layout_finish(layout, err) != FL_OK)
		code = fl_fail_at(err, "--strip-prefix");
	for (size_t i = 0; code == FL_OK && i < layout->count; i++)
		origins[i] = added[layout->tensors[i].added];
	free(added);
	return code;
}

enum fl_code fl_model_convert(struct fl_model *model, const struct fl_conversion *conversion,
			      const char *path, struct fl_model_output_options options,
			      struct fl_error *err)
{
	const struct fl_layout *old = fl_model_layout(model);
	struct fl_layout layout = { 0 };
	const struct copy copy = { model, .layout = &layout,
				   .origins = fl_alloc(old->count, sizeof(size_t)) };
	enum fl_code code = lay_out(old, conversion, &layout, copy.origins, err);

	options.like = model;
	options.origins = conversion->is_bare ? NULL : copy.origins;
	if (code == FL_OK)
		code = write_copy(&copy, path, options, err);
	fl_layout_free(&layout);
	free(copy.origins);
	return code;
}

enum fl_code fl_model_merge(struct fl_model *model, const struct fl_tensor_choice *choice,
			    struct fl_model *rest, const char *path, unsigned flags,
			    struct fl_error *err)
{
	const struct fl_model_output_options options = { .like = rest,
							 .metadata_like = model,
							 .flags = flags };

	return write_copy(&(struct copy){ model, rest, choice, fl_model_layout(rest) }, path,
			  options, err);
}
