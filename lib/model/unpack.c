/* From where a scan found each tensor to where it can be read in place. */
#include <stdlib.h>
#include <sys/statvfs.h>

#include "base/memory.h"
#include "model/format.h"
#include "model/gather.h"

/* What has become of a zip member, which tied tensors share. */
struct fate {
	bool is_decided;
	uint32_t crc;
	uint64_t offset; /* Of its contents, in the file or in the scratch file. */
};

struct unpacking {
	struct fl_scan *scan;
	struct fate **fates; /* By file, then by member. */
	size_t guard_capacity;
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

static enum fl_code add_guard(struct unpacking *unpacking, size_t tensor,
			      const struct fl_finding *finding, struct fate *fate,
			      struct fl_error *err)
{
	struct fl_model *model = unpacking->scan->model;
	struct fl_guard guard = {
		.crc = { .offset = finding->member->offset, .size = finding->member->size },
		.expected = finding->member->crc,
		.file = finding->file,
		.tensor = tensor,
	};

	/* A file without a descriptor is one of very many, whose guards would fill the memory. */
	if (!model->files[finding->file].may_stay_open) {
		const enum fl_code code =
			fl_guard_check(&guard, model, &unpacking->scan->layout, err);

		fl_crc_free(&guard.crc);
		return code;
	}
	model->guards = fl_grow(model->guards, &unpacking->guard_capacity, model->guard_count + 1,
				sizeof(guard));
	fate->crc = (uint32_t)model->guard_count;
	model->guards[model->guard_count++] = guard;
	return FL_OK;
}

static enum fl_code place_member(struct unpacking *unpacking, size_t tensor,
				 const struct fl_finding *finding, struct fl_tensor_place *place,
				 struct fl_error *err)
{
	struct fl_model *model = unpacking->scan->model;
	const struct fl_zip_member *member = finding->member;
	struct fate *fate =
		&unpacking->fates[finding->file]
				 [member - unpacking->scan->zips[finding->file].members];

	if (!fate->is_decided && member->is_compressed) {
		*fate = (struct fate){ true, FL_NO_CRC, model->scratch.size };
		FL_TRY(need_room(unpacking->scan, member->size, err));
		FL_TRY(fl_zip_unpack(&model->files[finding->file], member, &model->scratch, err));
	} else if (!fate->is_decided) {
		*fate = (struct fate){ true, FL_NO_CRC, member->offset };
		if (member->has_crc)
			FL_TRY(add_guard(unpacking, tensor, finding, fate, err));
	}
	place->offset += fate->offset;
	place->crc = fate->crc;
	place->file = member->is_compressed ? FL_SCRATCH : finding->file;
	return FL_OK;
}

static enum fl_code place_tensor(struct unpacking *unpacking, size_t index,
				 struct fl_tensor_place *place, struct fl_error *err)
{
	struct fl_scan *scan = unpacking->scan;
	const struct fl_tensor *tensor = &scan->layout.tensors[index];
	const struct fl_finding *finding = &scan->findings[tensor->added];

	*place = (struct fl_tensor_place){
		.offset = finding->offset,
		.file = finding->is_in_scratch ? FL_SCRATCH : finding->file,
		.crc = FL_NO_CRC,
		.home = finding->file,
		.order = (uint32_t)tensor->added,
		.is_big_endian = finding->is_big_endian,
	};
	if (scan->options->layout_only)
		return FL_OK;
	if (finding->member)
		FL_TRY(place_member(unpacking, index, finding, place, err));
	if (!finding->strides || fl_strides_are_c_order(tensor, finding->strides))
		return FL_OK;
	FL_TRY(need_room(scan, fl_tensor_bytes(tensor), err));

	const struct fl_tensor_place strided = *place;

	place->offset = scan->model->scratch.size;
	place->file = FL_SCRATCH;
	place->crc = FL_NO_CRC;
	return fl_gather(fl_model_file(scan->model, strided.file), strided.offset, tensor,
			 finding->strides, &scan->model->scratch, err);
}

enum fl_code fl_scan_place(struct fl_scan *scan, struct fl_tensor_place *places,
			   struct fl_error *err)
{
	const size_t file_count = scan->model->file_count;
	struct unpacking unpacking = { scan, fl_alloc(file_count, sizeof(void *)) };
	enum fl_code code = FL_OK;

	for (size_t i = 0; i < file_count; i++)
		unpacking.fates[i] = fl_alloc(scan->zips[i].count, sizeof(struct fate));
	for (size_t i = 0; code == FL_OK && i < scan->layout.count; i++)
		code = place_tensor(&unpacking, i, &places[i], err);
	for (size_t i = 0; i < file_count; i++)
		free(unpacking.fates[i]);
	free(unpacking.fates);
	return code;
}
