/* Reading an open model. */
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "model/bytes.h"
#include "model/format.h"

const struct fl_layout *fl_model_layout(const struct fl_model *model)
{
	return &model->shared->layout;
}

bool fl_model_is_exact(const struct fl_model *model)
{
	return !model->is_inexact;
}

struct fl_holding fl_model_holding(const struct fl_model *model, size_t tensor)
{
	const struct fl_tensor_place *place = &model->shared->places[tensor];

	return (struct fl_holding){ place->is_present, place->dtype, place->count, place->storage };
}

enum fl_dtype fl_models_widest(struct fl_model *const *models, size_t n, size_t tensor)
{
	unsigned set = 0;

	for (size_t i = 0; i < n; i++)
		set |= 1U << models[i]->shared->places[tensor].dtype;
	return fl_dtype_widest(set);
}

const char *fl_model_name(const struct fl_model *model)
{
	return model->name;
}

const char *fl_model_format(const struct fl_model *model)
{
	return model->format->name;
}

const char *fl_model_extension(const struct fl_model *model)
{
	return model->extension;
}

const char *fl_model_metadata(const struct fl_model *model, const char *key)
{
	return json_string_value(json_object_get(model->metadata, key));
}

bool fl_model_is_at(const struct fl_model *model, const char *path)
{
	struct stat target, folder;

	if (!path || fl_text_is(path, "-") || stat(path, &target) != 0)
		return false;
	if (model->packed)
		return model->packed->file.device == target.st_dev &&
		       model->packed->file.inode == target.st_ino;
	for (size_t i = 0; i < model->file_count; i++)
		if (model->files[i].device == target.st_dev &&
		    model->files[i].inode == target.st_ino)
			return true;
	if (!S_ISDIR(target.st_mode))
		return false;

	char *parent =
		model->folder ? fl_strdup(model->folder) : fl_path_parent(model->files[0].name);
	const bool holds_it = model->files[0].is_named && stat(parent, &folder) == 0 &&
			      folder.st_dev == target.st_dev && folder.st_ino == target.st_ino;

	free(parent);
	return holds_it;
}

enum fl_code fl_range_check(size_t tensor, uint64_t size, uint64_t first, size_t count,
			    struct fl_error *err)
{
	if (first <= size && count <= size - first)
		return FL_OK;
	return fl_fail(err, FL_EUSAGE, "tensor %zu has no %zu elements from %ju on", tensor, count,
		       (uintmax_t)first);
}

static inline void swap_each(char *elements, size_t size, size_t width)
{
	for (size_t at = 0; at < size; at += width) {
		const uint64_t swapped =
			__builtin_bswap64(fl_get_le(elements + at, width)) >> (64 - 8 * width);

		memcpy(elements + at, &swapped, width);
	}
}

/* Reverse each element's bytes. A constant width makes that three instructions. */
static void swap_bytes(char *elements, size_t size, size_t width)
{
	if (width == 8)
		swap_each(elements, size, 8);
	else if (width == 4)
		swap_each(elements, size, 4);
	else if (width == 2)
		swap_each(elements, size, 2);
}

enum fl_code fl_model_read(struct fl_model *model, size_t tensor, uint64_t first, size_t count,
			   void *elements, struct fl_error *err)
{
	const bool exists = tensor < fl_model_layout(model)->count;

	FL_TRY(fl_range_check(tensor, exists ? model->shared->places[tensor].count : 0, first,
			      count, err));
	if (count == 0)
		return FL_OK;
	if (model->packed && model->packed->read)
		return model->packed->read(model->packed, tensor, first, count, elements, err);

	const struct fl_tensor_place *place = &model->shared->places[tensor];
	const size_t width = fl_dtype_size(place->dtype);
	const uint64_t offset = place->offset + model->shift + first * width;

	FL_TRY(fl_file_read(fl_model_file(model, place->file), offset, count * width, elements,
			    err));
	if (place->crc < model->crc_check_count)
		fl_crc_note_read(&model->crc_checks[place->crc].crc, offset, elements,
				 count * width);
	if (model->file_checks && place->file != FL_SCRATCH)
		fl_crc_note_read(&model->file_checks[place->file].crc, offset, elements,
				 count * width);
	if (place->is_big_endian)
		swap_bytes(elements, count * width, place->dtype == FL_C64 ? width / 2 : width);
	return FL_OK;
}

enum fl_code fl_crc_check_finish(struct fl_crc_check *check, const struct fl_model *model,
				 const struct fl_layout *layout, struct fl_error *err)
{
	const struct fl_file *file = &model->files[check->file];
	uint32_t crc;

	if (file->survey)
		fl_survey_note_crcs(file->survey, &check->crc);
	FL_TRY(fl_crc_finish(&check->crc, file, &crc, err));
	if (crc == check->expected)
		return FL_OK;
	FL_TRY(fl_file_check(file, err));
	return fl_fail(err, FL_EDATA, "%s: tensor %s is damaged: its CRC is wrong", file->name,
		       layout->tensors[check->tensor].name);
}

static enum fl_code check_file(const struct fl_model *model, size_t file, struct fl_error *err)
{
	uint32_t crc;

	FL_TRY(fl_file_check(&model->files[file], err));
	if (!model->file_checks)
		return FL_OK;
	FL_TRY(fl_crc_finish(&model->file_checks[file].crc, &model->files[file], &crc, err));
	if (crc != model->file_checks[file].expected)
		return fl_fail(err, FL_EDATA, "%s: it has changed since it was checked",
			       model->files[file].name);
	return FL_OK;
}

enum fl_code fl_model_verify(struct fl_model *model, struct fl_error *err)
{
	for (size_t i = 0; i < model->crc_check_count; i++)
		FL_TRY(fl_crc_check_finish(&model->crc_checks[i], model, fl_model_layout(model),
					   err));
	for (size_t i = 0; i < model->file_count; i++)
		FL_TRY(check_file(model, i, err));
	return model->packed ? fl_file_check(&model->packed->file, err) : FL_OK;
}

enum fl_code fl_model_checksum(struct fl_model *model, uint64_t *checksum, struct fl_error *err)
{
	const struct fl_folder_part *part = model->main_part;

	if (model->packed)
		return fl_files_checksum(&model->packed->file, 1, checksum, err);
	if (part)
		return fl_files_checksum(model->files + part->first_file, part->file_count,
					 checksum, err);
	return fl_files_checksum(model->files, model->file_count, checksum, err);
}
