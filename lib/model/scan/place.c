/* Making each tensor readable in place: compressed and strided ones go to the scratch file. */
#include <stdlib.h>
#include <sys/statvfs.h>

#include "base/memory.h"
#include "model/format.h"
#include "model/scan/gather.h"

/* Where a zip member's contents can be read. It is decided once, since tied tensors share one. */
struct member_place {
	bool is_decided;
	uint32_t crc;
	uint64_t offset; /* Of its contents, in the file or in the scratch file. */
};

struct unpacking {
	struct fl_scan *scan;
	const struct fl_layout *layout;
	const struct fl_tensor_place **by_storage; /* The first place of each, or NULL. */
	struct member_place **members; /* By file, then by member. */
	size_t crc_check_capacity;
};

static enum fl_code need_room(struct fl_scan *scan, uint64_t size, struct fl_error *err)
{
	struct statvfs disk;

	FL_TRY(fl_scan_need_scratch(scan, err));
	if (fstatvfs(scan->model->scratch.fd, &disk) != 0 || disk.f_blocks == 0 ||
	    size <= disk.f_bavail * disk.f_frsize)
		return FL_OK;
	return fl_fail(err, FL_EIO, "%s: no room to unpack %ju bytes; set TMPDIR to a larger disk",
		       scan->model->name, (uintmax_t)size);
}

static enum fl_code add_crc_check(struct unpacking *unpacking, size_t tensor,
				  const struct fl_found_tensor *found,
				  struct member_place *contents, struct fl_error *err)
{
	struct fl_model *model = unpacking->scan->model;
	struct fl_crc_check check = {
		.crc = { .offset = found->member->offset, .size = found->member->size },
		.expected = found->member->crc,
		.file = found->file,
		.tensor = tensor,
	};

	/* Past the limit on open files, check at once: so many pending checks would fill memory. */
	if (!model->files[found->file].may_stay_open) {
		const enum fl_code code =
			fl_crc_check_finish(&check, model, unpacking->layout, err);

		fl_crc_free(&check.crc);
		return code;
	}
	model->crc_checks = fl_grow(model->crc_checks, &unpacking->crc_check_capacity,
				    model->crc_check_count + 1, sizeof(check));
	contents->crc = (uint32_t)model->crc_check_count;
	model->crc_checks[model->crc_check_count++] = check;
	return FL_OK;
}

static enum fl_code place_member(struct unpacking *unpacking, size_t tensor,
				 const struct fl_found_tensor *found, struct fl_tensor_place *place,
				 struct fl_error *err)
{
	struct fl_model *model = unpacking->scan->model;
	const struct fl_zip_member *member = found->member;
	struct member_place *contents =
		&unpacking->members[found->file]
				   [member - unpacking->scan->zips[found->file].members];

	if (!contents->is_decided && member->is_compressed) {
		*contents = (struct member_place){ true, FL_NO_CRC, model->scratch.size };
		FL_TRY(need_room(unpacking->scan, member->size, err));
		FL_TRY(fl_zip_unpack(&model->files[found->file], member, &model->scratch, err));
	} else if (!contents->is_decided) {
		*contents = (struct member_place){ true, FL_NO_CRC, member->offset };
		if (member->has_crc)
			FL_TRY(add_crc_check(unpacking, tensor, found, contents, err));
	}
	place->offset += contents->offset;
	place->crc = contents->crc;
	place->file = member->is_compressed ? FL_SCRATCH : found->file;
	return FL_OK;
}

static enum fl_code place_tensor(struct unpacking *unpacking, size_t index,
				 const struct fl_tensor *tensor, struct fl_tensor_place *place,
				 struct fl_error *err)
{
	struct fl_scan *scan = unpacking->scan;
	const struct fl_found_tensor *found = &scan->found[tensor->added];

	if (unpacking->by_storage[found->storage]) {
		*place = *unpacking->by_storage[found->storage];
		place->order = (uint32_t)tensor->added;
		return FL_OK;
	}
	unpacking->by_storage[found->storage] = place;
	*place = (struct fl_tensor_place){
		.offset = found->offset,
		.count = tensor->count,
		.file = found->is_in_scratch ? FL_SCRATCH : found->file,
		.crc = FL_NO_CRC,
		.source_file = found->file,
		.order = (uint32_t)tensor->added,
		.storage = found->storage,
		.dtype = (uint8_t)tensor->dtype,
		.is_present = true,
		.is_big_endian = found->is_big_endian,
		.is_optional = found->is_optional,
	};
	if (scan->options->layout_only)
		return FL_OK;
	if (found->member)
		FL_TRY(place_member(unpacking, index, found, place, err));
	if (!found->strides || fl_strides_are_c_order(tensor, found->strides))
		return FL_OK;
	FL_TRY(need_room(scan, fl_tensor_bytes(tensor), err));

	const struct fl_tensor_place strided = *place;

	place->offset = scan->model->scratch.size;
	place->file = FL_SCRATCH;
	place->crc = FL_NO_CRC;
	return fl_gather(fl_model_file(scan->model, strided.file), strided.offset, tensor,
			 found->strides, &scan->model->scratch, err);
}

enum fl_code fl_scan_place(struct fl_scan *scan, const struct fl_layout *layout,
			   const struct fl_tensor *const *sources, struct fl_tensor_place *places,
			   struct fl_error *err)
{
	const size_t file_count = scan->model->file_count;
	struct unpacking unpacking = { scan, layout, fl_alloc(scan->layout.count, sizeof(void *)),
				       fl_alloc(file_count, sizeof(void *)) };
	enum fl_code code = FL_OK;

	for (size_t i = 0; i < file_count; i++)
		unpacking.members[i] = fl_alloc(scan->zips[i].count, sizeof(struct member_place));
	for (size_t i = 0; code == FL_OK && i < layout->count; i++)
		if (sources[i])
			code = place_tensor(&unpacking, i, sources[i], &places[i], err);
	for (size_t i = 0; i < file_count; i++)
		free(unpacking.members[i]);
	free(unpacking.members);
	free(unpacking.by_storage);
	return code;
}
