#include "reduce/lora/layer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "base/random.h"
#include "reduce/cast.h"
#include "reduce/lora/adapter.h"
#include "reduce/lora/low_rank.h"
#include "reduce/sweep.h"

#define NEGLIGIBLE 1e-7 /* A singular value's share of the greatest. */

/* Where entry i of vector k lies in a factor's tensor. A has the vectors as rows, B as columns. */
static size_t position(int side, size_t k, size_t i, size_t rank, size_t length)
{
	return side ? k * length + i : i * rank + k;
}

/* Read the first `count` vectors of a model's factor, times `scale`. */
static enum fl_code read_vectors(const struct fl_lora_layer *layer, struct fl_model *model,
				 int side, size_t count, double scale, double *vectors,
				 struct fl_error *err)
{
	const size_t index = layer->tensors[side], length = layer->lengths[side];
	const size_t rank = fl_lora_rank_in(layer, model, side);
	struct fl_tensor tensor = fl_model_layout(model)->tensors[index];
	char *elements = fl_resize(NULL, rank * length, sizeof(double));
	const struct fl_block block = { .tensor = &tensor,
					.count = rank * length,
					.rows = (const void *[]){ elements },
					.models = &model };
	enum fl_code code = fl_model_read(model, index, 0, block.count, elements, err);

	tensor.dtype = fl_model_holding(model, index).dtype;
	if (code == FL_OK)
		code = fl_block_check(&block, 1, err);
	for (size_t k = 0, size = fl_dtype_size(tensor.dtype); code == FL_OK && k < count; k++)
		for (size_t i = 0; i < length; i++)
			vectors[k * length + i] =
				scale *
				fl_dtype_load(tensor.dtype,
					      elements + position(side, k, i, rank, length) * size);
	free(elements);
	return code;
}

static void make_room(struct fl_low_rank *sum, size_t count)
{
	for (int side = 0; side < 2; side++)
		sum->sides[side] =
			fl_resize(sum->sides[side], count, sum->lengths[side] * sizeof(double));
}

/* When the vectors grow too many, the best half of them are kept, which bounds the memory. */
static enum fl_code add_inputs(const struct fl_lora_layer *layer,
			       const struct fl_lora_inputs *inputs, struct fl_low_rank *sum,
			       struct fl_error *err)
{
	const size_t most = FL_MAX(256, 4 * layer->rank);

	for (size_t i = 0; i < inputs->n; i++) {
		const size_t rank = fl_lora_rank_in(layer, inputs->models[i], 0);

		if (sum->count > most)
			fl_low_rank_truncate(sum, most / 2);
		make_room(sum, sum->count + rank);
		for (int side = 0; side < 2; side++)
			FL_TRY(read_vectors(layer, inputs->models[i], side, rank,
					    side ? 1 : layer->scales[i] * inputs->shares[i],
					    sum->sides[side] + sum->count * sum->lengths[side],
					    err));
		sum->count += rank;
	}
	return FL_OK;
}

/* Give both vectors of each pair the same length, under the result's scale, and drop negligible
 * pairs. A pair's sign is free, so make the largest entry of its row of A positive. */
static void balance(struct fl_low_rank *sum, double scale)
{
	const double greatest = sqrt(fl_dot(sum->sides[0], sum->sides[0], sum->lengths[0]));

	for (size_t k = 0; k < sum->count; k++) {
		double *left = sum->sides[0] + k * sum->lengths[0],
		       *right = sum->sides[1] + k * sum->lengths[1];
		const double value = sqrt(fl_dot(left, left, sum->lengths[0]));
		size_t largest = 0;

		if (isfinite(value) && value <= NEGLIGIBLE * greatest) {
			sum->count = k;
			return;
		}
		for (size_t i = 1; i < sum->lengths[1]; i++)
			largest = fabs(right[i]) > fabs(right[largest]) ? i : largest;

		const double length = copysign(sqrt(value / scale), right[largest]);

		for (size_t i = 0; i < sum->lengths[0]; i++)
			left[i] *= length / value;
		for (size_t i = 0; i < sum->lengths[1]; i++)
			right[i] *= length;
	}
}

/* Fill the ranks that the mean lacks with pairs that add nothing but can still train: the side that
 * peft starts at zero is zero, and the other is that of `start`, or else seeded noise. */
static enum fl_code fill_ranks(const struct fl_lora_layer *layer, struct fl_model *start,
			       struct fl_low_rank *sum, struct fl_error *err)
{
	const char *name = fl_model_layout(start)->tensors[layer->tensors[1]].name;
	const int side = !fl_lora_is_of_embedding(name);
	const size_t length = sum->lengths[side],
		     known = FL_MIN(fl_lora_rank_in(layer, start, side), layer->rank);
	double *vectors = fl_alloc(layer->rank, length * sizeof(double));
	struct fl_random random = fl_random_stream(fl_checksum(name, strlen(name), 0), 0);
	const enum fl_code code = read_vectors(layer, start, side, known, 1, vectors, err);

	make_room(sum, layer->rank);
	for (size_t k = sum->count; k < layer->rank; k++) {
		const bool is_zero =
			fl_dot(vectors + k * length, vectors + k * length, length) == 0;

		for (size_t i = k * length; i < (k + 1) * length; i++)
			sum->sides[side][i] =
				is_zero ? (2 * fl_random_unit(&random) - 1) / sqrt((double)length) :
					  vectors[i];
		memset(sum->sides[!side] + k * sum->lengths[!side], 0,
		       sum->lengths[!side] * sizeof(double));
	}
	sum->count = layer->rank;
	free(vectors);
	return code;
}

static enum fl_code write_factor(const struct fl_low_rank *sum, int side,
				 const struct fl_tensor *tensor, size_t index,
				 struct fl_model_output *output, struct fl_error *err)
{
	const size_t length = sum->lengths[side];
	double *values = fl_resize(NULL, tensor->count, 2 * sizeof(double)),
	       *elements = values + tensor->count;
	enum fl_code code;

	for (size_t k = 0; k < sum->count; k++)
		for (size_t i = 0; i < length; i++)
			values[position(side, k, i, sum->count, length)] =
				sum->sides[side][k * length + i];
	if (isfinite(fl_dot(values, values, tensor->count)) &&
	    fl_cast(elements, tensor->dtype, values, FL_F64, tensor->count) == tensor->count)
		code = fl_model_write(output, index, 0, tensor->count, elements, err);
	else
		code = fl_fail(err, FL_EDATA, "the result: tensor %s overflows %s", tensor->name,
			       fl_dtype_name(tensor->dtype));
	free(values);
	return code;
}

enum fl_code fl_lora_combine_layer(const struct fl_lora_layer *layer,
				   const struct fl_lora_inputs *inputs,
				   const struct fl_layout *layout, struct fl_model_output *output,
				   struct fl_error *err)
{
	struct fl_low_rank sum = { .lengths = { layer->lengths[0], layer->lengths[1] } };
	enum fl_code code = add_inputs(layer, inputs, &sum, err);

	if (code == FL_OK) {
		fl_low_rank_truncate(&sum, layer->rank);
		balance(&sum, layer->scales[inputs->n]);
		code = fill_ranks(layer, inputs->start, &sum, err);
	}
	for (int side = 0; code == FL_OK && side < 2; side++)
		code = write_factor(&sum, side, &layout->tensors[layer->tensors[side]],
				    layer->tensors[side], output, err);
	free(sum.sides[0]);
	free(sum.sides[1]);
	return code;
}
