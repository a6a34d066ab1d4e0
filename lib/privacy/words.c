#include "privacy/words.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"

static enum fl_code lay_out(struct fl_words *words, struct fl_error *err)
{
	const struct fl_layout *layout = &words->layout;

	words->encoded = fl_alloc(layout->count, sizeof(*words->encoded));
	words->firsts = fl_alloc(layout->count, sizeof(*words->firsts));
	for (size_t i = 0; i < layout->count; i++) {
		const struct fl_tensor *tensor = &layout->tensors[i];

		words->encoded[i] = fl_choice_takes(&words->recipe->choice, tensor->name) &&
				    (!words->is_on_grid || fl_dtype_is_float(tensor->dtype));
		words->firsts[i] = words->count;
		words->count += words->encoded[i] ? tensor->count : 0;
		if (words->encoded[i] && fl_rule_accepts(fl_rules, tensor->dtype, err) != FL_OK)
			return fl_fail_at(err, "tensor %s", tensor->name);
	}
	return FL_OK;
}

enum fl_code fl_words_open(struct fl_words *words, const struct fl_layout *layout,
			   struct fl_error *err)
{
	const struct fl_model_options options = fl_recipe_model_options(words->recipe, NULL);

	if (words->base_path)
		FL_TRY(fl_model_open(&words->base, words->base_path, &options, err));
	fl_layout_copy(&words->layout, words->base ? fl_model_layout(words->base) : layout);
	FL_TRY(lay_out(words, err));
	if (words->fd >= 0)
		return FL_OK;
	words->owns_fd = true;
	words->name = "the scratch file of the sum";
	return fl_scratch_file(&words->fd, err);
}

void fl_words_close(struct fl_words *words)
{
	if (words->owns_fd)
		fl_close(&words->fd);
	fl_model_close(words->base);
	fl_layout_free(&words->layout);
	free(words->encoded);
	free(words->firsts);
}

enum fl_code fl_words_read(const struct fl_words *words, uint64_t first, size_t count,
			   uint64_t *values, struct fl_error *err)
{
	const size_t size = count * sizeof(*values);
	size_t got;

	FL_TRY(fl_pread_some(words->fd, words->name, values, size, first * sizeof(*values), &got,
			     err));
	memset((char *)values + got, 0, size - got);
	return FL_OK;
}

enum fl_code fl_words_write(const struct fl_words *words, uint64_t first, size_t count,
			    const uint64_t *values, struct fl_error *err)
{
	return fl_pwrite_all(words->fd, words->name, values, count * sizeof(*values),
			     first * sizeof(*values), err);
}

static enum fl_code add_term(const struct fl_words *words, const struct fl_masked_words *term,
			     uint64_t first, size_t count, uint64_t *sums, struct fl_error *err)
{
	const uint64_t start = term->file->size - fl_words_size(words);
	uint64_t *values = sums + FL_WORDS_BLOCK;

	FL_TRY(fl_file_read(term->file, start + first * sizeof(*values), count * sizeof(*values),
			    values, err));
	term->see(term->context, values, count * sizeof(*values));
	for (size_t i = 0; i < count; i++)
		sums[i] += values[i];
	return FL_OK;
}

/* `sums` has room for two blocks. */
static enum fl_code sum_blocks(struct fl_words *words, const struct fl_masked_words *terms,
			       size_t count, const struct fl_masks *masks, uint64_t *sums,
			       struct fl_error *err)
{
	const uint64_t end = words->count + FL_TAIL_WORDS;

	for (uint64_t first = 0; first < end; first += FL_WORDS_BLOCK) {
		const size_t length = FL_MIN(end - first, FL_WORDS_BLOCK);

		memset(sums, 0, length * sizeof(*sums));
		for (size_t i = 0; i < count; i++)
			FL_TRY(add_term(words, &terms[i], first, length, sums, err));
		fl_masks_apply(masks, sums, length);
		FL_TRY(fl_words_write(words, first, length, sums, err));
	}
	FL_TRY(fl_words_read(words, words->count, FL_TAIL_WORDS, sums, err));
	memcpy(&words->tail, sums, sizeof(words->tail));
	return FL_OK;
}

enum fl_code fl_words_sum(struct fl_words *words, const struct fl_masked_words *terms, size_t count,
			  const struct fl_masks *masks, struct fl_error *err)
{
	for (size_t i = 0; i < count; i++)
		if (terms[i].file->size < fl_words_size(words))
			return fl_fail(err, FL_EDATA, "%s: the box is cut short",
				       terms[i].file->name);

	uint64_t *sums = fl_alloc(2 * FL_WORDS_BLOCK, sizeof(*sums));
	const enum fl_code code = sum_blocks(words, terms, count, masks, sums, err);

	free(sums);
	if (code == FL_OK && words->tail.count != count)
		return fl_fail(err, FL_EDATA,
			       "the masks do not cancel: a box, a key or a share is wrong");
	return code;
}
