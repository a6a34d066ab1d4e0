#include "serve/collective/step.h"

#include <float.h>
#include <stdlib.h>

#include "base/memory.h"

#define STEP_MAX ((size_t)256 << 10)
#define WINDOW_MIN ((size_t)2 << 10)
#define WINDOWS_TOTAL ((size_t)8 << 20) /* Large groups get smaller windows. */

static void list_spans(struct fl_steps *steps, const struct fl_layout *layout)
{
	size_t count = 0;

	steps->span = steps->spans = fl_alloc(layout->count, sizeof(*steps->spans));
	for (const struct fl_tensor *tensor = layout->tensors;
	     tensor < layout->tensors + layout->count; tensor++) {
		if (tensor->count == 0)
			continue;
		if (count == 0 || steps->spans[count - 1].dtype != tensor->dtype)
			count++;
		steps->spans[count - 1] =
			(struct fl_dtype_span){ tensor->dtype,
						tensor->offset + fl_tensor_bytes(tensor) };
	}
}

static enum fl_code open_reduction(struct fl_steps *steps, const struct fl_call *terms,
				   struct fl_error *err)
{
	double *weights = terms->has_weight ? fl_alloc(steps->count, sizeof(*weights)) : NULL;
	const size_t window = FL_MAX(WINDOWS_TOTAL / steps->count, WINDOW_MIN) / 64 * 64;

	for (size_t i = 0; weights && i < steps->count; i++)
		weights[i] = steps->inputs[i].weight;
	steps->method = terms->method;

	const enum fl_code code =
		fl_reducer_new(&steps->reducer, &steps->method, weights, steps->count, err);

	free(weights);
	steps->length = terms->length;
	steps->window_size = FL_MIN(FL_MIN(window, STEP_MAX), steps->length);
	steps->windows = fl_resize(NULL, steps->count, steps->window_size);
	steps->rows = fl_alloc(steps->count, sizeof(*steps->rows));
	list_spans(steps, terms->layout);
	return code;
}

enum fl_code fl_steps_open(struct fl_steps *steps, const struct fl_call *terms,
			   struct fl_error *err)
{
	steps->hasher = fl_hasher_new(0);
	steps->receipt.ranks = (uint32_t)steps->count;
	for (struct fl_rank_input *input = steps->inputs; input < steps->inputs + steps->count;
	     input++) {
		input->hasher = steps->draft.path ? fl_hasher_new(0) : NULL;
		steps->length += input->length;
		steps->receipt.weight = FL_MIN(steps->receipt.weight + input->weight, DBL_MAX);
	}
	return terms->kind == FL_ALLREDUCE ? open_reduction(steps, terms, err) : FL_OK;
}

/* The size of the next step: one window, cut back to a whole element. */
static size_t reduction_size(const struct fl_steps *steps)
{
	const uint64_t end = steps->done + steps->window_size;
	const struct fl_dtype_span *span = steps->span;

	if (end >= steps->length)
		return steps->length - steps->done;
	while (span->end < end)
		span++;

	const size_t element = fl_dtype_size(span->dtype);

	return steps->window_size - (element - (span->end - end) % element) % element;
}

static void plan_reduction(struct fl_steps *steps)
{
	steps->chunk = fl_chunk_new(reduction_size(steps));
	for (size_t i = 0; i < steps->count; i++) {
		struct fl_rank_input *input = &steps->inputs[i];

		input->size = steps->chunk->size;
		input->bytes = input->payload ? input->payload->bytes + input->taken :
						steps->windows + i * steps->window_size;
	}
}

/* Each share is read straight into its place in the chunk. */
static void plan_concatenation(struct fl_steps *steps)
{
	size_t filled = 0;

	steps->chunk = fl_chunk_new(FL_MIN(STEP_MAX, steps->length - steps->done));
	for (struct fl_rank_input *input = steps->inputs; input < steps->inputs + steps->count;
	     input++) {
		input->bytes = steps->chunk->bytes + filled;
		input->size = FL_MIN(input->length - input->taken, steps->chunk->size - filled);
		if (input->payload && input->size > 0)
			memcpy(input->bytes, input->payload->bytes + input->taken, input->size);
		filled += input->size;
	}
}

void fl_steps_plan(struct fl_steps *steps)
{
	if (steps->chunk)
		steps->done += steps->chunk->size;
	fl_chunk_release(steps->chunk);
	if (steps->reducer)
		plan_reduction(steps);
	else
		plan_concatenation(steps);
}

bool fl_steps_is_last(const struct fl_steps *steps)
{
	return steps->done + steps->chunk->size == steps->length;
}

static bool reduce(struct fl_steps *steps)
{
	for (size_t at = 0, size; at < steps->chunk->size; at += size) {
		if (steps->span->end == steps->done + at)
			steps->span++;

		const enum fl_dtype dtype = steps->span->dtype;

		size = FL_MIN(steps->span->end - steps->done, steps->chunk->size) - at;
		for (size_t i = 0; i < steps->count; i++)
			steps->rows[i] = steps->inputs[i].bytes + at;
		if (!fl_reduce_block(steps->reducer, dtype, steps->rows,
				     size / fl_dtype_size(dtype), steps->chunk->bytes + at,
				     &steps->fault)) {
			steps->has_fault = true;
			steps->fault_block = steps->done + at;
			return false;
		}
	}
	return true;
}

static enum fl_code store(struct fl_steps *steps, struct fl_error *err)
{
	FL_TRY(fl_draft_append(&steps->draft, steps->chunk->bytes, steps->chunk->size, err));
	if (!fl_steps_is_last(steps))
		return FL_OK;
	for (struct fl_rank_input *input = steps->inputs; input < steps->inputs + steps->count;
	     input++)
		fl_draft_add_contribution(
			&steps->draft, input->rank,
			&(struct fl_contribution){ .length = input->length,
						   .checksum = fl_hasher_value(input->hasher),
						   .weight = input->weight },
			input->kit);
	return fl_draft_commit(&steps->draft, &steps->receipt, err);
}

enum fl_code fl_steps_run(struct fl_steps *steps, struct fl_error *err)
{
	if (steps->reducer && !reduce(steps))
		return fl_fail(err, FL_EDATA, "an element %s", fl_fault_text(&steps->fault));
	for (struct fl_rank_input *input = steps->inputs; input < steps->inputs + steps->count;
	     input++) {
		if (input->hasher)
			fl_hasher_add(input->hasher, input->bytes, input->size);
		input->taken += input->size;
	}
	fl_hasher_add(steps->hasher, steps->chunk->bytes, steps->chunk->size);
	if (fl_steps_is_last(steps))
		steps->receipt.checksum = fl_hasher_value(steps->hasher);
	if (steps->draft.path && store(steps, err) != FL_OK)
		return fl_fail_at(err, "the server cannot store the result");
	return FL_OK;
}

void fl_steps_explain(const struct fl_steps *steps, const struct fl_layout *layout,
		      struct fl_error *err)
{
	if (steps->has_fault)
		fl_explain_fault(err, layout, steps->fault_block, &steps->fault,
				 steps->inputs[steps->fault.input].rank);
}

void fl_steps_close(struct fl_steps *steps)
{
	for (size_t i = 0; i < steps->count; i++) {
		fl_chunk_release(steps->inputs[i].payload);
		fl_hasher_free(steps->inputs[i].hasher);
	}
	free(steps->inputs);
	fl_chunk_release(steps->chunk);
	fl_hasher_free(steps->hasher);
	fl_draft_close(&steps->draft);
	fl_reducer_free(steps->reducer);
	free(steps->spans);
	free(steps->windows);
	free((void *)steps->rows);
}
