#include "model/survey.h"

#include <stdlib.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "model/format.h"
#include "model/packed.h"

#define FIRST_BLOCK_SIZE ((uint64_t)32 << 10)
/* Past this many blocks, neighbours are joined, so memory does not grow with the file. */
#define BLOCKS_MAX 4096
#define RUN 64 /* Compilers vectorise loops of a constant length by themselves. */

struct block {
	uint32_t crc;
	uint8_t peaks[8];
};

struct fl_survey {
	uint64_t size, block_size;
	struct block *blocks;
	size_t count, capacity;
	struct fl_survey *next; /* That of the model's next file. */
};

struct fl_survey *fl_survey_new(void)
{
	struct fl_survey *survey = fl_alloc(1, sizeof(*survey));

	survey->block_size = FIRST_BLOCK_SIZE;
	return survey;
}

void fl_survey_free(struct fl_survey *survey)
{
	for (struct fl_survey *next; survey; survey = next) {
		next = survey->next;
		free(survey->blocks);
		free(survey);
	}
}

static void join_neighbours(struct fl_survey *survey)
{
	survey->count /= 2;
	for (size_t i = 0; i < survey->count; i++) {
		const struct block low = survey->blocks[2 * i], high = survey->blocks[2 * i + 1];

		survey->blocks[i].crc = fl_crc32_join(low.crc, high.crc, survey->block_size);
		for (size_t place = 0; place < 8; place++)
			survey->blocks[i].peaks[place] =
				FL_MAX(low.peaks[place], high.peaks[place]);
	}
	survey->block_size *= 2;
}

static void extend(struct block *block, uint64_t offset, const uint8_t *bytes, size_t size)
{
	uint8_t peaks[RUN] = { 0 };
	size_t done = 0;

	block->crc = fl_crc32(block->crc, bytes, size);
	for (; size - done >= RUN; done += RUN)
#pragma GCC unroll 4
		for (size_t i = 0; i < RUN; i++)
			peaks[i] = FL_MAX(peaks[i], (uint8_t)(bytes[done + i] & 0x7f));
	for (size_t i = 0; i < RUN; i++) {
		uint8_t *peak = &block->peaks[(offset + i) % 8];

		*peak = FL_MAX(*peak, peaks[i]);
		if (done + i < size)
			*peak = FL_MAX(*peak, (uint8_t)(bytes[done + i] & 0x7f));
	}
}

void fl_survey_add(void *context, const void *bytes, size_t size)
{
	struct fl_survey *survey = context;

	for (size_t done = 0, part; done < size; done += part, survey->size += part) {
		if (survey->size == survey->count * survey->block_size) {
			if (survey->count == BLOCKS_MAX)
				join_neighbours(survey);
			survey->blocks = fl_grow(survey->blocks, &survey->capacity,
						 survey->count + 1, sizeof(*survey->blocks));
			survey->blocks[survey->count++] = (struct block){ 0 };
		}
		part = FL_MIN(size - done, survey->count * survey->block_size - survey->size);
		extend(&survey->blocks[survey->count - 1], survey->size,
		       (const uint8_t *)bytes + done, part);
	}
}

void fl_survey_put(struct fl_buffer *bytes, const struct fl_survey *survey)
{
	fl_buffer_add(bytes, survey->blocks, survey->count * sizeof(*survey->blocks));
}

struct fl_survey *fl_survey_parse(const void *bytes, size_t size, uint64_t length)
{
	struct fl_survey survey = { length, FIRST_BLOCK_SIZE };

	while ((survey.count = (length + survey.block_size - 1) / survey.block_size) > BLOCKS_MAX)
		survey.block_size *= 2;
	if (!size || size != survey.count * sizeof(*survey.blocks))
		return NULL;
	survey.blocks = memcpy(fl_alloc(1, size), bytes, size);
	return memcpy(fl_alloc(1, sizeof(survey)), &survey, sizeof(survey));
}

struct pass {
	struct fl_survey *survey;
	struct fl_hasher *hasher; /* NULL for a file that the checksum leaves out. */
};

static void take_block(void *context, const void *bytes, size_t size)
{
	const struct pass *pass = context;

	fl_survey_add(pass->survey, bytes, size);
	if (pass->hasher)
		fl_hasher_add(pass->hasher, bytes, size);
}

enum fl_code fl_file_survey(const char *path, struct fl_survey **survey, uint64_t *checksum,
			    struct fl_error *err)
{
	struct pass pass = { *survey = fl_survey_new(), fl_hasher_new(0) };
	struct fl_file file;
	enum fl_code code = fl_file_open(&file, path, err);

	if (code == FL_OK)
		code = fl_file_stream(&file, 0, file.size, take_block, &pass, err);
	*checksum = fl_hasher_value(pass.hasher);
	fl_hasher_free(pass.hasher);
	fl_file_close(&file);
	return code;
}

/* The files of a model that came out of a pack are not those of its label, so it has no survey. */
enum fl_code fl_model_survey(struct fl_model *model, struct fl_survey **survey, uint64_t *checksum,
			     struct fl_error *err)
{
	*survey = NULL;
	if (model->packed)
		return fl_model_checksum(model, checksum, err);

	const struct fl_folder_part *part = model->main_part;
	struct fl_hasher *hasher = fl_hasher_new(0);
	struct fl_survey **last = survey;
	enum fl_code code = FL_OK;

	for (size_t i = 0; i < model->file_count && code == FL_OK; i++, last = &(*last)->next) {
		const bool is_summed = !part || i - part->first_file < part->file_count;
		struct pass pass = { *last = fl_survey_new(), is_summed ? hasher : NULL };

		code = fl_file_stream(&model->files[i], 0, model->files[i].size, take_block, &pass,
				      err);
	}
	*checksum = fl_hasher_value(hasher);
	fl_hasher_free(hasher);
	if (code == FL_OK && fl_model_use_survey(model, *survey))
		return FL_OK;
	fl_survey_free(*survey);
	*survey = NULL;
	return code;
}

static bool fits(const struct fl_model *model, const struct fl_survey *survey)
{
	for (size_t i = 0; i < model->file_count; i++, survey = survey->next)
		if (!survey || survey->size != model->files[i].size)
			return false;
	return !survey && !model->packed;
}

static uint64_t block_end(const struct fl_survey *survey, size_t block)
{
	return FL_MIN((block + 1) * survey->block_size, survey->size);
}

bool fl_model_use_survey(struct fl_model *model, const struct fl_survey *survey)
{
	if (!fits(model, survey))
		return false;
	for (size_t i = 0; i < model->file_count; i++, survey = survey->next)
		model->files[i].survey = survey;
	return true;
}

void fl_survey_note_crcs(const struct fl_survey *survey, struct fl_crc *crc)
{
	for (size_t i = (crc->offset + survey->block_size - 1) / survey->block_size;
	     i < survey->count && block_end(survey, i) <= crc->offset + crc->size; i++)
		fl_crc_note_known(crc, i * survey->block_size, block_end(survey, i),
				  survey->blocks[i].crc);
}

bool fl_model_is_surely_finite(const struct fl_model *model, size_t tensor, uint64_t first,
			       size_t count)
{
	const enum fl_dtype dtype = fl_model_holding(model, tensor).dtype;
	const size_t width = fl_dtype_size(dtype);
	const unsigned infinite = dtype == FL_F16 || dtype == FL_F8_E5M2 ? 0x7c : 0x7f;
	uint64_t offset;
	const struct fl_file *file =
		model->packed ? NULL : fl_model_tensor_file(model, tensor, &offset);

	if (!file || !file->survey)
		return false;
	offset += first * width;
	for (size_t i = offset / file->survey->block_size;
	     fl_dtype_is_float(dtype) && i * file->survey->block_size < offset + count * width; i++)
		for (size_t place = (offset + width - 1) % width; place < 8; place += width)
			if (file->survey->blocks[i].peaks[place] >= infinite)
				return false;
	return true;
}

bool fl_model_expect_survey(struct fl_model *model, const struct fl_survey *survey)
{
	if (!fits(model, survey))
		return false;
	model->file_checks = fl_alloc(model->file_count, sizeof(*model->file_checks));
	for (struct fl_crc_check *check = model->file_checks; survey;
	     check++, survey = survey->next) {
		check->crc.size = survey->size;
		for (size_t i = 0; i < survey->count; i++)
			check->expected =
				fl_crc32_join(check->expected, survey->blocks[i].crc,
					      block_end(survey, i) - i * survey->block_size);
	}
	return true;
}
