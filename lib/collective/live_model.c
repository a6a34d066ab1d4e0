/* An allreduce of a model file. The payload is the tensors that are shared, end to end. */
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "collective/live.h"
#include "model/model.h"

#define ELEMENT_MAX 8

struct reduction {
	struct fl_payload payload;
	struct fl_sink sink;
	struct fl_live *live;
	const struct fl_recipe *recipe;
	struct fl_model *model; /* NULL for a fetch. */
	struct fl_model_output *output;
	struct fl_layout shared;
	size_t *indices; /* The index in the model of each shared tensor. */
	char element[ELEMENT_MAX]; /* Collects an element that arrives in parts. */
};

/* A run of whole elements of one tensor, or a part of one element. */
struct span {
	size_t tensor; /* Its index in the model. */
	uint64_t first;
	size_t element_size, skipped, size;
};

static struct span span_at(const struct reduction *reduction, uint64_t offset, size_t most)
{
	const struct fl_tensor *tensor = fl_tensor_at(&reduction->shared, offset);
	const size_t index = (size_t)(tensor - reduction->shared.tensors);
	const uint64_t within = offset - tensor->offset;
	const size_t element = fl_dtype_size(tensor->dtype), skipped = within % element;
	const size_t size = FL_MIN(most, fl_tensor_bytes(tensor) - within);

	return (struct span){ .tensor = reduction->indices ? reduction->indices[index] : index,
			      .first = within / element,
			      .element_size = element,
			      .skipped = skipped,
			      .size = skipped || size < element ? FL_MIN(size, element - skipped) :
								  size - size % element };
}

static enum fl_code read_span(struct fl_model *model, const struct span *span, char *bytes,
			      struct fl_error *err)
{
	char element[ELEMENT_MAX];

	if (span->size >= span->element_size)
		return fl_model_read(model, span->tensor, span->first,
				     span->size / span->element_size, bytes, err);
	FL_TRY(fl_model_read(model, span->tensor, span->first, 1, element, err));
	memcpy(bytes, element + span->skipped, span->size);
	return FL_OK;
}

/* The last bytes are sent only once the file is verified, so that no rank commits a bad one. */
static enum fl_code read_payload(struct fl_payload *payload, uint64_t offset, void *bytes,
				 size_t size, struct fl_error *err)
{
	const struct reduction *reduction = FL_OWNER(payload, struct reduction, payload);

	for (size_t done = 0; done < size;) {
		const struct span span = span_at(reduction, offset + done, size - done);

		FL_TRY(read_span(reduction->model, &span, (char *)bytes + done, err));
		done += span.size;
	}
	return offset + size == reduction->shared.bytes ? fl_model_verify(reduction->model, err) :
							  FL_OK;
}

static enum fl_code write_span(struct reduction *reduction, const struct span *span,
			       const char *bytes, struct fl_error *err)
{
	if (span->size >= span->element_size)
		return fl_model_write(reduction->output, span->tensor, span->first,
				      span->size / span->element_size, bytes, err);
	memcpy(reduction->element + span->skipped, bytes, span->size);
	if (span->skipped + span->size < span->element_size)
		return FL_OK;
	return fl_model_write(reduction->output, span->tensor, span->first, 1, reduction->element,
			      err);
}

static enum fl_code write_result(struct fl_sink *sink, uint64_t offset, const void *bytes,
				 size_t size, struct fl_error *err)
{
	struct reduction *reduction = FL_OWNER(sink, struct reduction, sink);

	for (size_t done = 0; done < size;) {
		const struct span span = span_at(reduction, offset + done, size - done);

		FL_TRY(write_span(reduction, &span, (const char *)bytes + done, err));
		done += span.size;
	}
	fl_progress(reduction->live->observer, "allreduce", offset + size, reduction->shared.bytes);
	return FL_OK;
}

static bool is_shared(const struct reduction *reduction, size_t tensor)
{
	return fl_choice_takes(&reduction->recipe->choice,
			       fl_model_layout(reduction->model)->tensors[tensor].name);
}

static bool are_shared_alike(const void *reduction, size_t first, size_t second)
{
	return is_shared(reduction, first) == is_shared(reduction, second);
}

static enum fl_code create_output(struct reduction *reduction, const struct fl_layout *layout,
				  struct fl_error *err)
{
	const struct fl_live *live = reduction->live;
	const struct fl_model_output_options options = { .like = reduction->model,
							 .stay_tied = are_shared_alike,
							 .context = reduction,
							 .flags = live->output_flags,
							 .observer = live->observer };

	return fl_model_create(&reduction->output, live->output, layout, &options, err);
}

/* A fetch learns its layout here and creates its output. Other calls only check the layout. */
static enum fl_code begin_result(struct fl_sink *sink, const struct fl_head *head,
				 struct fl_error *err)
{
	struct reduction *reduction = FL_OWNER(sink, struct reduction, sink);

	if (reduction->output)
		return fl_layout_compare(head->layout ? head->layout : &reduction->shared,
					 "the result", &reduction->shared, "its first attempt",
					 err);
	fl_layout_copy(&reduction->shared, head->layout);
	return create_output(reduction, &reduction->shared, err);
}

static enum fl_code copy_tensor(struct reduction *reduction, size_t index, char *block,
				struct fl_error *err)
{
	const struct fl_tensor *tensor = &fl_model_layout(reduction->model)->tensors[index];
	const size_t most = FL_BLOCK_SIZE / fl_dtype_size(tensor->dtype);

	for (uint64_t first = 0; first < tensor->count; first += most) {
		const size_t count = FL_MIN(most, tensor->count - first);

		FL_TRY(fl_model_read(reduction->model, index, first, count, block, err));
		FL_TRY(fl_model_write(reduction->output, index, first, count, block, err));
	}
	return FL_OK;
}

/* Tensors that are not shared are copied from input to output, and never leave this host. */
static enum fl_code choose_shared(struct reduction *reduction, struct fl_error *err)
{
	const struct fl_layout *layout = fl_model_layout(reduction->model);
	char *block = fl_alloc_pages(FL_BLOCK_SIZE);
	enum fl_code code = FL_OK;

	reduction->indices = fl_alloc(layout->count, sizeof(*reduction->indices));
	for (size_t i = 0; i < layout->count && code == FL_OK; i++) {
		const struct fl_tensor *tensor = &layout->tensors[i];

		reduction->indices[reduction->shared.count] = i;
		if (!is_shared(reduction, i))
			code = copy_tensor(reduction, i, block, err);
		else if (fl_rule_accepts(fl_rules, tensor->dtype, err) != FL_OK)
			code = fl_fail_at(err, "%s: tensor %s", fl_model_name(reduction->model),
					  tensor->name);
		else
			code = fl_layout_add(&reduction->shared, tensor->name, tensor->dtype,
					     tensor->rank, tensor->shape, err);
	}
	free(block);
	return code == FL_OK ? fl_layout_finish(&reduction->shared, err) : code;
}

static enum fl_code prepare(struct reduction *reduction, struct fl_error *err)
{
	struct fl_model_options options = fl_recipe_model_options(reduction->recipe, NULL);
	struct fl_call *call = &reduction->live->call;

	options.output = reduction->live->output;
	FL_TRY(fl_model_open(&reduction->model, reduction->live->input, &options, err));
	fl_warn_of_shard(reduction->live->input, reduction->live->observer);
	FL_TRY(fl_choice_check(&reduction->recipe->choice, fl_model_layout(reduction->model), err));
	FL_TRY(create_output(reduction, fl_model_layout(reduction->model), err));
	FL_TRY(choose_shared(reduction, err));
	call->layout = &reduction->shared;
	call->length = reduction->shared.bytes;
	return FL_OK;
}

static enum fl_code run(struct reduction *reduction, uint64_t *checksum, struct fl_error *err)
{
	if (!reduction->live->call.fetch)
		FL_TRY(prepare(reduction, err));
	FL_TRY(fl_live_call(reduction->live, &reduction->payload, &reduction->sink, err));
	if (reduction->model)
		FL_TRY(fl_model_verify(reduction->model, err));
	if (checksum)
		FL_TRY(fl_model_output_checksum(reduction->output, checksum, err));
	return fl_model_commit(reduction->output, err);
}

enum fl_code fl_live_allreduce(struct fl_live *live, const struct fl_recipe *recipe,
			       uint64_t *checksum, struct fl_error *err)
{
	struct reduction reduction = { .payload.read = read_payload,
				       .sink = { .begin = begin_result, .write = write_result },
				       .live = live,
				       .recipe = recipe };

	live->call.kind = FL_ALLREDUCE;
	live->call.method = recipe->method;

	const enum fl_code code = run(&reduction, checksum, err);

	live->call.layout = NULL;
	fl_model_output_close(reduction.output);
	fl_model_close(reduction.model);
	fl_layout_free(&reduction.shared);
	free(reduction.indices);
	return code;
}
