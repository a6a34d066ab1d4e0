/* A PyTorch checkpoint: a zip of FOLDER/data.pkl, and of FOLDER/data/KEY for each storage. */
#include "model/torch/torch.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"

#define PICKLE "data.pkl"
#define PICKLE_EXPANSION_MAX 20 /* Times the file's size, as a parsed pickle is held in memory. */

struct reading {
	struct fl_scan *scan;
	const struct fl_zip_member *pickle;
	bool is_big_endian;
};

static const struct fl_zip_member *find_pickle(const struct fl_zip *zip)
{
	for (size_t i = 0; i < zip->count; i++)
		if (fl_text_is(strchr(zip->members[i].name, '/'), "/" PICKLE))
			return &zip->members[i];
	return NULL;
}

/* Find the member named `prefix` and then `key` (which may be NULL) in the pickle's folder. */
static const struct fl_zip_member *find_member(const struct reading *reading, const char *prefix,
					       const struct fl_py *key)
{
	const char *pickle = reading->pickle->name;
	char *name = fl_format("%.*s%s%.*s", (int)(strlen(pickle) - strlen(PICKLE)), pickle, prefix,
			       key ? (int)FL_MIN(key->size, UINT16_MAX) : 0, key ? key->bytes : "");
	const struct fl_zip_member *member = fl_zip_find(reading->scan->zip, name);

	free(name);
	return member;
}

static bool recognise(const struct fl_scan *scan)
{
	return find_pickle(scan->zip) || fl_legacy_starts(scan->head, scan->head_size);
}

enum fl_code fl_torch_load(struct fl_torch_pickle *loaded, const struct fl_file *file,
			   const struct fl_zip *zip, struct fl_error *err)
{
	const struct fl_zip_member *member = find_pickle(zip);
	uint64_t end;

	if (!member)
		return fl_legacy_load(loaded, file, &end, err);
	if (member->size > FL_PICKLE_MAX || member->size / PICKLE_EXPANSION_MAX > file->size)
		return fl_fail(err, FL_EDATA, "%s: its pickle of %ju bytes is too large",
			       file->name, (uintmax_t)member->size);
	FL_TRY(fl_zip_read(file, member, FL_PICKLE_MAX, &loaded->bytes, err));
	if (fl_pickle_parse(&loaded->pickle, loaded->bytes.data, loaded->bytes.size, err) != FL_OK)
		return fl_fail_at(err, "%s", file->name);
	return FL_OK;
}

void fl_torch_unload(struct fl_torch_pickle *loaded)
{
	fl_pickle_free(&loaded->pickle);
	fl_buffer_free(&loaded->bytes);
}

static enum fl_code read_byte_order(struct reading *reading, struct fl_error *err)
{
	const struct fl_scan *scan = reading->scan;
	const struct fl_zip_member *member = find_member(reading, "byteorder", NULL);
	struct fl_buffer order = { 0 };
	enum fl_code code = member ? fl_zip_read(scan->file, member, 16, &order, err) : FL_OK;

	reading->is_big_endian = fl_text_is(order.data, "big");
	if (code == FL_OK && member && !reading->is_big_endian && !fl_text_is(order.data, "little"))
		code = fl_fail(err, FL_EDATA, "%s: its byte order is unknown", scan->file->name);
	fl_buffer_free(&order);
	return code;
}

static enum fl_code add_view(void *context, const char *name, const struct fl_tensor_view *view,
			     struct fl_error *err)
{
	const struct reading *reading = context;
	struct fl_scan *scan = reading->scan;
	const struct fl_found_tensor found = {
		.offset = view->offset * fl_dtype_size(view->dtype),
		.member = find_member(reading, "data/", view->storage.key),
		.strides = view->strides,
		.is_big_endian = reading->is_big_endian,
	};

	if (!found.member)
		return fl_fail(err, FL_EDATA, "%s: the data of tensor %s is missing",
			       scan->file->name, name);
	if (found.member->size != view->storage.bytes)
		return fl_fail(err, FL_EDATA,
			       "%s: tensor %s claims a storage of %ju bytes, but it has %ju",
			       scan->file->name, name, (uintmax_t)view->storage.bytes,
			       (uintmax_t)found.member->size);
	return fl_scan_add(scan, name, view->dtype, view->rank, view->shape, found, err);
}

static enum fl_code scan_file(struct fl_scan *scan, struct fl_error *err)
{
	struct fl_torch_pickle loaded = { 0 };
	struct reading reading = { scan, find_pickle(scan->zip) };

	if (!recognise(scan))
		return fl_fail(
			err, FL_EDATA,
			"%s: not a PyTorch checkpoint; save one with torch.save(model.state_dict(), path)",
			scan->file->name);
	if (!reading.pickle)
		return fl_legacy_scan(scan, err);
	if (find_member(&reading, "constants.pkl", NULL))
		return fl_fail(
			err, FL_EDATA,
			"%s: a TorchScript program; save its weights with torch.save(torch.jit.load(path).state_dict(), new_path)",
			scan->file->name);
	FL_TRY(read_byte_order(&reading, err));

	enum fl_code code = fl_torch_load(&loaded, scan->file, scan->zip, err);

	if (code == FL_OK)
		code = fl_checkpoint_walk(&loaded.pickle, scan->file->name,
					  &scan->model->class_lists, add_view, &reading, err);
	fl_torch_unload(&loaded);
	return code;
}

const struct fl_format fl_torch_format = {
	.name = "torch",
	.extensions = { ".pt", ".pth", ".ckpt", ".bin" },
	.shares_storage = true,
	.recognise = recognise,
	.scan = scan_file,
	.begin = fl_torch_begin,
};
