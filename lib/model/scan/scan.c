/* Opening and closing a model. */
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "model/format.h"

#define FREE_EXPANSION ((uint64_t)256 << 20)

enum fl_code fl_scan_open(struct fl_scan *scan, const char *path, const struct fl_format **format,
			  struct fl_error *err)
{
	struct fl_model *model = scan->model;
	const size_t last = model->file_count++;

	model->files = fl_resize(model->files, model->file_count, sizeof(*model->files));
	scan->zips = fl_resize(scan->zips, model->file_count, sizeof(*scan->zips));
	scan->file = &model->files[last];
	scan->zip = &scan->zips[last];
	*scan->zip = (struct fl_zip){ 0 };
	FL_TRY(fl_file_open(&model->files[last], path, err));
	if (last > 0)
		FL_TRY(fl_file_release_fd(&model->files[last - 1], err));
	scan->head_size = FL_MIN(scan->file->size, sizeof(scan->head) - 1);
	memset(scan->head, 0, sizeof(scan->head));
	FL_TRY(fl_file_read(scan->file, 0, scan->head_size, scan->head, err));
	if (fl_zip_starts(scan->head, scan->head_size) &&
	    fl_format_of_path(path, NULL) != &fl_raw_format)
		FL_TRY(fl_zip_open(scan->zip, scan->file, err));
	return fl_format_detect(scan, format, err);
}

/* The bytes from a tensor's first element to the end of its last, or UINT64_MAX. */
static uint64_t span_of(const struct fl_tensor *tensor, const uint64_t *strides)
{
	uint64_t span = 1, step;

	if (!strides || tensor->count == 0)
		return fl_tensor_bytes(tensor);
	for (unsigned d = 0; d < tensor->rank; d++)
		if (__builtin_mul_overflow(tensor->shape[d] - 1, strides[d], &step) ||
		    __builtin_add_overflow(span, step, &span) || span > FL_MODEL_BYTES_MAX)
			return UINT64_MAX;
	return span * fl_dtype_size(tensor->dtype);
}

enum fl_code fl_scan_add(struct fl_scan *scan, const char *name, enum fl_dtype dtype, unsigned rank,
			 const uint64_t *shape, struct fl_found_tensor found, struct fl_error *err)
{
	const size_t index = scan->layout.count;
	char *prefixed = scan->prefix ? fl_format("%s%s", scan->prefix, name) : NULL;
	const enum fl_code code =
		fl_layout_add(&scan->layout, prefixed ? prefixed : name, dtype, rank, shape, err);

	free(prefixed);
	if (code != FL_OK)
		return fl_fail_at(err, "%s", scan->file->name);

	const uint64_t span = span_of(&scan->layout.tensors[index], found.strides);
	const uint64_t whole = found.member ? found.member->size : scan->file->size;
	const uint64_t room = found.end ? found.end : whole;

	if (found.strides)
		found.strides = memcpy(fl_alloc(rank, sizeof(uint64_t)), found.strides,
				       rank * sizeof(uint64_t));
	found.file = (uint32_t)(scan->model->file_count - 1);
	found.storage = (uint32_t)index;
	found.is_optional = scan->is_optional;
	scan->found = fl_grow(scan->found, &scan->capacity, index + 1, sizeof(found));
	scan->found[index] = found;
	if (found.is_in_scratch || span == 0 || (span <= room && found.offset <= room - span))
		return FL_OK;
	return fl_fail(err, FL_EDATA, "%s: truncated: tensor %s reaches past the end of the data",
		       scan->file->name, name);
}

enum fl_code fl_scan_need_scratch(struct fl_scan *scan, struct fl_error *err)
{
	if (scan->model->scratch.name)
		return FL_OK;

	char *name = fl_format("scratch file for %s", scan->model->name);
	const enum fl_code code = fl_file_create(&scan->model->scratch, name, err);

	free(name);
	return code;
}

static struct fl_shared_layout *share(struct fl_shared_layout *shared)
{
	atomic_fetch_add(&shared->users, 1);
	return shared;
}

struct fl_shared_layout *fl_borrow_layout(const struct fl_model *like,
					  struct fl_tensor_place *places)
{
	struct fl_shared_layout *shared = share(fl_alloc(1, sizeof(*shared)));

	shared->places = places;
	shared->layout = like->shared->layout;
	shared->layout_owner = share(like->shared);
	return shared;
}

static void release(struct fl_shared_layout *shared)
{
	if (!shared || atomic_fetch_sub(&shared->users, 1) > 1)
		return;
	if (shared->layout_owner)
		release(shared->layout_owner);
	else
		fl_layout_free(&shared->layout);
	free(shared->places);
	free(shared);
}

/* Whether the places are `other`'s, moved by *shift. A model that checked its CRCs on opening has
 * no crc_checks and ignores each place's `crc`, so that field need not match. */
static bool places_match(const struct fl_model *model, const struct fl_tensor_place *places,
			 const struct fl_shared_layout *other, uint64_t *shift)
{
	*shift = other->layout.count ? places[0].offset - other->places[0].offset : 0;
	for (size_t i = 0; i < other->layout.count; i++) {
		struct fl_tensor_place shifted = other->places[i];

		shifted.offset += *shift;
		if (model->crc_check_count == 0)
			shifted.crc = FL_NO_CRC;
		if (memcmp(&shifted, &places[i], sizeof(shifted)) != 0)
			return false;
	}
	return true;
}

static void share_if_equal(json_t **own, json_t *other)
{
	if (!json_equal(*own, other))
		return;
	json_decref(*own);
	*own = json_incref(other);
}

/* Give the model its layout and places, shared with `like` where equal. Takes over `places`. */
static void share_layout(struct fl_scan *scan, struct fl_tensor_place *places)
{
	struct fl_model *model = scan->model;
	const struct fl_model *like = scan->options->like;
	uint64_t shift;

	if (like) {
		share_if_equal(&model->metadata, like->metadata);
		share_if_equal(&model->class_lists, like->class_lists);
	}
	if (like && places_match(model, places, like->shared, &shift)) {
		model->shared = share(like->shared);
		model->shift = shift;
		free(places);
	} else if (like) {
		model->shared = fl_borrow_layout(like, places);
	} else {
		model->shared = share(fl_alloc(1, sizeof(*model->shared)));
		model->shared->places = places;
		model->shared->layout = scan->layout;
	}
}

static enum fl_code check_layout(struct fl_scan *scan, struct fl_error *err)
{
	const struct fl_model *model = scan->model;
	uint64_t size = 0;

	if (fl_layout_finish(&scan->layout, err) != FL_OK)
		return fl_fail_at(err, "%s", model->name);
	if (scan->layout.count == 0)
		return fl_fail(err, FL_EDATA, "%s: it holds no tensors", model->name);
	for (size_t i = 0; i < model->file_count; i++)
		size += model->files[i].size;
	/* Repeated names and strides of 0 can make any amount of work from a few bytes. */
	if (scan->layout.bytes > FREE_EXPANSION && scan->layout.bytes / FL_EXPANSION_MAX > size)
		return fl_fail(err, FL_EDATA, "%s: its %ju bytes claim to expand to %ju",
			       model->name, (uintmax_t)size, (uintmax_t)scan->layout.bytes);
	return FL_OK;
}

static enum fl_code find_format(struct fl_scan *scan, const char *path, struct fl_error *err)
{
	struct fl_model *model = scan->model;

	if (fl_is_index_name(fl_path_name(path)) || fl_is_folder(path))
		model->format = &fl_folder_format;
	else
		FL_TRY(fl_scan_open(scan, path, &model->format, err));
	if (fl_format_of_path(path, &model->extension) != model->format)
		model->extension = model->format->extensions[0];
	return FL_OK;
}

static enum fl_code place_tensors(struct fl_scan *scan, struct fl_error *err)
{
	const struct fl_model *like = scan->options->like;
	const struct fl_layout *layout = like ? fl_model_layout(like) : &scan->layout;
	const struct fl_tensor **sources = fl_alloc(layout->count, sizeof(void *));
	struct fl_tensor_place *places = fl_alloc(layout->count, sizeof(*places));
	enum fl_code code = like ? fl_scan_match(scan, sources, err) : FL_OK;

	for (size_t i = 0; !like && i < layout->count; i++)
		sources[i] = &layout->tensors[i];
	if (code == FL_OK)
		code = fl_scan_place(scan, layout, sources, places, err);
	share_layout(scan, places);
	free(sources);
	return code;
}

static enum fl_code scan_model(struct fl_scan *scan, struct fl_model **model, struct fl_error *err)
{
	FL_TRY(scan->model->format->scan(scan, err));
	FL_TRY(check_layout(scan, err));
	fl_scan_find_ties(scan);
	FL_TRY(place_tensors(scan, err));
	if (scan->model->scratch.name)
		FL_TRY(fl_file_release_fd(&scan->model->scratch, err));
	FL_TRY(fl_file_release_fd(&scan->model->files[scan->model->file_count - 1], err));
	*model = scan->model;
	return FL_OK;
}

static void free_scan(struct fl_scan *scan)
{
	for (size_t i = 0; i < scan->layout.count; i++)
		free((void *)scan->found[i].strides);
	free(scan->found);
	for (size_t i = 0; i < scan->model->file_count; i++)
		fl_zip_close(&scan->zips[i]);
	free(scan->zips);
	if (!scan->model->shared || scan->options->like)
		fl_layout_free(&scan->layout);
}

enum fl_code fl_model_open(struct fl_model **model, const char *path,
			   const struct fl_model_options *options, struct fl_error *err)
{
	static const struct fl_model_options defaults;
	struct fl_scan scan = { .model = fl_alloc(1, sizeof(**model)),
				.options = options ? options : &defaults };

	*model = NULL;
	scan.model->name = fl_strdup(fl_input_name(path));

	enum fl_code code = find_format(&scan, path, err);
	const struct fl_format *format = scan.model->format;

	if (code == FL_OK)
		code = format->open ? format->open(&scan, model, err) :
				      scan_model(&scan, model, err);
	free_scan(&scan);
	if (*model != scan.model)
		fl_model_close(scan.model);
	return code;
}

void fl_model_close(struct fl_model *model)
{
	if (!model)
		return;
	for (size_t i = 0; i < model->file_count; i++)
		fl_file_close(&model->files[i]);
	for (size_t i = 0; i < model->crc_check_count; i++)
		fl_crc_free(&model->crc_checks[i].crc);
	for (size_t i = 0; model->file_checks && i < model->file_count; i++)
		fl_crc_free(&model->file_checks[i].crc);
	fl_file_close(&model->scratch);
	if (model->packed) {
		fl_file_close(&model->packed->file);
		model->packed->close(model->packed);
	}
	release(model->shared);
	for (size_t i = 0; i < model->part_count; i++)
		free(model->parts[i].path);
	json_decref(model->metadata);
	json_decref(model->class_lists);
	free(model->files);
	free(model->crc_checks);
	free(model->file_checks);
	free(model->folder);
	free(model->parts);
	free(model->name);
	free(model);
}
