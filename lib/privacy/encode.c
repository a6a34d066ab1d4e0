/* Turning an update into words. Each pass takes the blocks in order on one thread, as the masks'
 * streams and the sum of squares need. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "privacy/words.h"
#include "reduce/kernel/kernels.h"
#include "reduce/sweep.h"
#include "reduce/tile.h"

typedef unsigned __int128 u128;

#define GRID_SQUARES_MAX ((u128)1 << 60)
#define SHRINKING (1 - 0x1p-20)

enum aim {
	TO_MEASURE, /* Add up the squares of the changes. */
	TO_CHECK, /* Add up the squares of the words. */
	TO_ADD
};

struct pass {
	const struct fl_words *words;
	const struct fl_encoding *update;
	enum aim aim;
	double squares;
	u128 word_squares;
	struct fl_buffer values, earlier; /* A block's words, and those that the file has. */
};

static bool subtracts_base(const struct fl_words *words)
{
	return words->base && !words->recipe->deltas;
}

static int64_t largest_word(const struct pass *pass)
{
	return INT64_MAX / (int64_t)pass->update->terms;
}

static enum fl_code fail_too_large(const struct pass *pass, const struct fl_block *block,
				   size_t element, struct fl_error *err)
{
	fl_error_set(err, FL_EDATA,
		     "element %" PRIu64 " is too large for a sum of %zu with the weight %" PRIu64,
		     block->first + element, pass->update->terms, pass->update->weight);
	return fl_fail_in_tensor(err, fl_model_name(block->models[0]), block->tensor);
}

static void load_changes(const struct pass *pass, const struct fl_block *block, size_t offset,
			 size_t count, double *changes)
{
	const enum fl_dtype dtype = block->tensor->dtype;
	const size_t skipped = offset * fl_dtype_size(dtype);

	fl_kernels()->widen(changes, (const char *)block->rows[0] + skipped, dtype, count);
	if (subtracts_base(pass->words))
		fl_kernels()->add_rows(changes,
				       (const void *[]){ (const char *)block->rows[1] + skipped },
				       (double[]){ -1 }, 1, dtype, 0, count);
}

/* Returns `count`, or the index of the first change that no word can hold. */
static size_t round_changes(const struct pass *pass, const double *changes, size_t count,
			    int64_t *values)
{
	const bool is_on_grid = pass->words->is_on_grid;
	const double scale =
		pass->update->factor * (is_on_grid ? FL_GRID_SCALE / pass->words->recipe->clip :
						     (double)pass->update->weight * FL_WORD_SCALE);
	const int64_t largest = largest_word(pass);

	for (size_t i = 0; i < count; i++) {
		const double scaled = changes[i] * scale;

		if (!(fabs(scaled) < 0x1p63))
			return i;
		values[i] = is_on_grid ? (int64_t)scaled : llrint(scaled);
		if (llabs(values[i]) > largest)
			return i;
	}
	return count;
}

static enum fl_code encode_floats(struct pass *pass, const struct fl_block *block, int64_t *values,
				  struct fl_error *err)
{
	const size_t rows = 1 + subtracts_base(pass->words);
	double changes[FL_TILE];

	if (rows == 2 && fl_block_hide_mask(block, 0, rows, NULL, err) > FL_NO)
		return fl_failure(err);
	FL_TRY(fl_block_check(block, 1, err));
	for (size_t offset = 0; offset < block->count; offset += FL_TILE) {
		const size_t count = FL_MIN(block->count - offset, FL_TILE);
		size_t done = count;

		load_changes(pass, block, offset, count, changes);
		if (pass->aim == TO_MEASURE)
			for (size_t i = 0; i < count; i++)
				pass->squares += changes[i] * changes[i];
		else
			done = round_changes(pass, changes, count, values + offset);
		if (done < count)
			return fail_too_large(pass, block, offset + done, err);
	}
	return FL_OK;
}

static enum fl_code encode_integers(const struct pass *pass, const struct fl_block *block,
				    int64_t *values, struct fl_error *err)
{
	const enum fl_dtype dtype = block->tensor->dtype;

	for (size_t i = 0; i < block->count; i++) {
		__int128 change = fl_dtype_load_whole(dtype, block->rows[0], i);

		if (subtracts_base(pass->words))
			change -= fl_dtype_load_whole(dtype, block->rows[1], i);
		change *= pass->update->weight;
		if (change > largest_word(pass) || -change > largest_word(pass))
			return fail_too_large(pass, block, i, err);
		values[i] = (int64_t)change;
	}
	return FL_OK;
}

static enum fl_code add_values(struct pass *pass, uint64_t first, size_t count, uint64_t *values,
			       struct fl_error *err)
{
	fl_masks_apply(pass->update->masks, values, count);
	if (pass->words->tail.count) {
		uint64_t *earlier =
			(void *)fl_buffer_reserve(&pass->earlier, count * sizeof(*earlier));

		FL_TRY(fl_words_read(pass->words, first, count, earlier, err));
		for (size_t i = 0; i < count; i++)
			values[i] += earlier[i];
	}
	return fl_words_write(pass->words, first, count, values, err);
}

static enum fl_code visit(void *context, const struct fl_block *block, struct fl_error *err)
{
	struct pass *pass = context;
	int64_t *values = (void *)fl_buffer_reserve(&pass->values, block->count * sizeof(*values));

	FL_TRY(fl_dtype_is_float(block->tensor->dtype) ? encode_floats(pass, block, values, err) :
							 encode_integers(pass, block, values, err));
	for (size_t i = 0; pass->aim == TO_CHECK && i < block->count; i++)
		pass->word_squares += (u128)((__int128)values[i] * values[i]);
	if (pass->aim != TO_ADD)
		return FL_OK;
	return add_values(pass, pass->words->firsts[block->index] + block->first, block->count,
			  (uint64_t *)values, err);
}

static enum fl_code run_pass(struct pass *pass, struct fl_error *err)
{
	struct fl_model *models[] = { pass->update->model, pass->words->base };
	const struct fl_sweep sweep = { .models = models,
					.n = 1 + subtracts_base(pass->words),
					.wanted = pass->words->encoded,
					.threads = 1,
					.context = pass,
					.visit = visit };
	const enum fl_code code = fl_sweep(&sweep, err);

	fl_buffer_free(&pass->values);
	fl_buffer_free(&pass->earlier);
	return code == FL_OK ? fl_model_verify(models[0], err) : code;
}

enum fl_code fl_words_open_update(const struct fl_words *words, const char *path,
				  struct fl_model **model, struct fl_error *err)
{
	struct fl_model_options options = fl_recipe_model_options(words->recipe, words->base);

	options.free_dimension = NULL;
	FL_TRY(fl_model_open(model, path, &options, err));
	for (size_t i = 0; i < words->layout.count; i++)
		if (words->encoded[i] && !fl_model_holding(*model, i).is_present) {
			fl_model_close(*model);
			*model = NULL;
			return fl_fail(err, FL_EDATA,
				       "%s: it lacks tensor %s, or has another shape",
				       fl_input_name(path), words->layout.tensors[i].name);
		}
	return FL_OK;
}

/* The norm in doubles may be too low, so on the grid the words' own norm is checked exactly. */
enum fl_code fl_words_measure(const struct fl_words *words, struct fl_encoding *update,
			      struct fl_error *err)
{
	struct pass pass = { words, update, TO_MEASURE };

	update->factor = 1;
	if (!words->recipe->clip)
		return FL_OK;
	FL_TRY(run_pass(&pass, err));
	update->factor = fmin(1, words->recipe->clip / sqrt(pass.squares));
	while (words->is_on_grid) {
		pass = (struct pass){ words, update, TO_CHECK };
		FL_TRY(run_pass(&pass, err));
		if (pass.word_squares <= GRID_SQUARES_MAX)
			break;
		update->factor *= SHRINKING;
	}
	return FL_OK;
}

enum fl_code fl_words_add(struct fl_words *words, const struct fl_encoding *update,
			  struct fl_error *err)
{
	const int64_t half = words->is_on_grid ? (int64_t)FL_GRID_SCALE / 2 : 0;
	uint64_t tail[FL_TAIL_WORDS] = { (uint64_t)(update->factor < 1 ? -half : half),
					 update->weight, 1 };
	struct pass pass = { words, update, TO_ADD };

	FL_TRY(run_pass(&pass, err));

	const enum fl_code code = add_values(&pass, words->count, FL_TAIL_WORDS, tail, err);

	fl_buffer_free(&pass.earlier);
	memcpy(&words->tail, tail, sizeof(tail));
	return code;
}
