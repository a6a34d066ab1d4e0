/* Turning summed words into a model. */
#include <stdlib.h>

#include "base/memory.h"
#include "privacy/words.h"
#include "reduce/cast.h"
#include "reduce/files.h"
#include "reduce/kernel/kernels.h"
#include "reduce/sweep.h"

struct decoder {
	const struct fl_words *words;
	struct fl_decoding decoding;
};

enum fl_code fl_words_decoding(const struct fl_words *words, const struct fl_recipe *recipe,
			       struct fl_decoding *decoding, struct fl_error *err)
{
	const uint64_t weight = words->tail.weight;

	*decoding = recipe->method.rule->traits & FL_RULE_WEIGHTED ?
			    (struct fl_decoding){ (double)weight, 1 } :
			    (struct fl_decoding){ 1, recipe->deltas ? 1 : weight };
	if (!weight || weight > (uint64_t)1 << 53)
		return fl_fail(err, FL_EDATA, "the weights add up to %s",
			       weight ? "more than 2^53" : "zero");
	return FL_OK;
}

/* The nearest whole number to a fraction, with ties to even. */
static __int128 rounded(__int128 numerator, int64_t denominator)
{
	const __int128 rest = (numerator % denominator + denominator) % denominator;
	const __int128 floor = (numerator - rest) / denominator;

	return floor + (2 * rest + (floor & 1) > denominator);
}

static enum fl_code fail_overflow(const struct fl_block *block, size_t element,
				  struct fl_error *err)
{
	return fl_block_fault(block, 0, &(struct fl_fault){ FL_FAULT_OVERFLOW, .element = element },
			      err);
}

static enum fl_code add_to_integers(struct fl_decoding decoding, const struct fl_block *block,
				    const int64_t *sums, struct fl_error *err)
{
	const enum fl_dtype dtype = block->tensor->dtype;
	const int64_t divisor = (int64_t)decoding.divisor;
	char *row = (char *)block->rows[0];

	for (size_t i = 0; i < block->count; i++) {
		const __int128 base = fl_dtype_load_whole(dtype, row, i) * decoding.base_times;
		const __int128 value = rounded(base * divisor + sums[i], divisor);

		fl_dtype_store_integer(dtype, row + i * fl_dtype_size(dtype), (uint64_t)value);
		if (fl_dtype_load_whole(dtype, row, i) != value)
			return fail_overflow(block, i, err);
	}
	return FL_OK;
}

/* The `change` callback of struct fl_reduction. The words are converted in place in `changes`. */
static enum fl_code change_block(const void *context, const struct fl_block *block, double *changes,
				 struct fl_error *err)
{
	const struct decoder *decoder = context;
	const struct fl_words *words = decoder->words;
	const double scale =
		words->is_on_grid ? FL_GRID_SCALE / words->recipe->clip : FL_WORD_SCALE;
	const double extra_bases = (double)decoder->decoding.base_times - 1;

	if (!words->encoded[block->index])
		return FL_OK;
	FL_TRY(fl_words_read(words, words->firsts[block->index] + block->first, block->count,
			     (void *)changes, err));
	if (!fl_dtype_is_float(block->tensor->dtype))
		return add_to_integers(decoder->decoding, block, (void *)changes, err);
	for (size_t i = 0; i < block->count; i++) {
		int64_t sum;

		memcpy(&sum, changes + i, sizeof(sum));
		changes[i] = (double)sum / (scale * decoder->decoding.divisor);
	}
	if (extra_bases)
		fl_kernels()->add_rows(changes, block->rows, &extra_bases, 1, block->tensor->dtype,
				       0, block->count);
	return FL_OK;
}

enum fl_code fl_words_decode(const struct fl_words *words, struct fl_decoding decoding,
			     const struct fl_reduction *reduction, uint64_t *checksum,
			     struct fl_error *err)
{
	struct fl_recipe recipe = *reduction->recipe;
	struct fl_reduction of_base = *reduction;
	struct fl_reduce_inputs inputs = { 0 };
	struct fl_reduce_result result;

	recipe.method.rule = fl_rule_named("mean");
	recipe.clip = recipe.noise = 0;
	recipe.deltas = recipe.skip_bad = false;
	fl_reduce_inputs_add(&inputs, words->base_path, 1);
	of_base.recipe = &recipe;
	of_base.inputs = &inputs;
	of_base.base = words->base_path;
	of_base.quorum = 1;
	of_base.change = change_block;
	of_base.change_context = &(struct decoder){ words, decoding };

	enum fl_code code = fl_model_verify(words->base, err);

	if (code == FL_OK) {
		code = fl_reduce_files(&of_base, &result, err);
		*checksum = result.checksum;
		fl_reduce_result_free(&result);
	}
	fl_reduce_inputs_free(&inputs);
	return code;
}

/* `room` holds two blocks of doubles: the changes, and the row of zeros that they are added to. */
static enum fl_code write_bare_block(const struct decoder *decoder, const struct fl_block *block,
				     double *room, struct fl_model_output *output,
				     struct fl_error *err)
{
	const enum fl_dtype dtype = block->tensor->dtype;
	void *row = memset(room + FL_WORDS_BLOCK, 0, block->count * sizeof(*room));

	FL_TRY(change_block(decoder, block, room, err));
	if (decoder->words->encoded[block->index] && fl_dtype_is_float(dtype)) {
		const size_t fitting = fl_cast(row, dtype, room, FL_F64, block->count);

		if (fitting < block->count)
			return fail_overflow(block, fitting, err);
	}
	return fl_model_write(output, block->index, block->first, block->count, row, err);
}

static enum fl_code write_bare(const struct decoder *decoder, double *room,
			       struct fl_model_output *output, uint64_t *checksum,
			       struct fl_error *err)
{
	const struct fl_layout *layout = &decoder->words->layout;
	const void *row = room + FL_WORDS_BLOCK;

	for (size_t i = 0; i < layout->count; i++)
		for (uint64_t first = 0; first < layout->tensors[i].count;
		     first += FL_WORDS_BLOCK) {
			struct fl_block block = { 0, i, &layout->tensors[i], first, .rows = &row };

			block.count = FL_MIN(block.tensor->count - first, FL_WORDS_BLOCK);
			FL_TRY(write_bare_block(decoder, &block, room, output, err));
		}
	FL_TRY(fl_model_output_checksum(output, checksum, err));
	return fl_model_commit(output, err);
}

enum fl_code fl_words_decode_bare(const struct fl_words *words, double divisor, const char *path,
				  const struct fl_model_output_options *options, uint64_t *checksum,
				  struct fl_error *err)
{
	struct fl_model_output *output;

	FL_TRY(fl_model_create(&output, path, &words->layout, options, err));

	double *room = fl_alloc(2 * FL_WORDS_BLOCK, sizeof(*room));
	const enum fl_code code =
		write_bare(&(struct decoder){ words, { divisor, 1 } }, room, output, checksum, err);

	free(room);
	fl_model_output_close(output);
	return code;
}
