/* Checkpoints from before PyTorch 1.6. Five pickles come first: a magic number, a version, facts
 * about the machine, the checkpoint, and a list of keys. Then, for each key, come a count of
 * elements and the elements, always little-endian. */
#include <stdlib.h>

#include "base/memory.h"
#include "model/bytes.h"
#include "model/torch/torch.h"

#define MAGIC "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
#define COUNT_SIZE 8

struct extent {
	struct fl_storage storage;
	uint64_t offset; /* 0 until it is found. */
};

struct reading {
	struct fl_scan *scan;
	struct extent *extents; /* Sorted by key. */
	size_t count;
};

/* The magic number is searched for, since from protocol 4 on a frame's header precedes it. */
bool fl_legacy_starts(const void *head, size_t size)
{
	return size > 0 && *(const unsigned char *)head == FL_PK_PROTO &&
	       memmem(head, FL_MIN(size, 24), MAGIC, strlen(MAGIC));
}

/* Parse the pickle at *at, and move past it. Its size is unknown, so retry with more bytes. */
static enum fl_code load_next(struct fl_torch_pickle *loaded, const struct fl_file *file,
			      uint64_t *at, struct fl_error *err)
{
	for (size_t reach = 1024;; reach *= 4) {
		const size_t size = FL_MIN(reach, file->size - *at);

		fl_torch_unload(loaded);
		FL_TRY(fl_file_read_into(file, *at, size, &loaded->bytes, err));
		if (fl_pickle_parse(&loaded->pickle, loaded->bytes.data, size, err) == FL_OK)
			break;
		if (!loaded->pickle.is_cut_short || size == file->size - *at)
			return fl_fail_at(err, "%s", file->name);
		if (reach >= FL_PICKLE_MAX)
			return fl_fail(err, FL_EDATA, "%s: its pickle is over %zu bytes",
				       file->name, FL_PICKLE_MAX);
	}
	*at += loaded->pickle.size;
	return FL_OK;
}

enum fl_code fl_legacy_load(struct fl_torch_pickle *loaded, const struct fl_file *file,
			    uint64_t *end, struct fl_error *err)
{
	*end = 0;
	for (int i = 0; i < 4; i++)
		FL_TRY(load_next(loaded, file, end, err));
	return FL_OK;
}

static int by_key(const void *a, const void *b)
{
	const struct fl_py *x = ((const struct extent *)a)->storage.key;
	const struct fl_py *y = ((const struct extent *)b)->storage.key;

	if (x->size != y->size)
		return x->size < y->size ? -1 : 1;
	return memcmp(x->bytes, y->bytes, FL_MIN(x->size, 256));
}

static struct extent *find_extent(const struct reading *reading, const struct fl_py *key)
{
	const struct extent wanted = { .storage.key = key };

	if (!fl_py_is(key, FL_PY_STRING))
		return NULL;
	return bsearch(&wanted, reading->extents, reading->count, sizeof(wanted), by_key);
}

static void list_storages(struct reading *reading, const struct fl_pickle *pickle)
{
	size_t capacity = 0;
	struct extent extent = { 0 };

	reading->extents = fl_grow(NULL, &capacity, 1, sizeof(extent));
	for (size_t i = 0; i < pickle->count; i++)
		if (fl_storage_decode(pickle->values[i], &extent.storage)) {
			reading->extents = fl_grow(reading->extents, &capacity, reading->count + 1,
						   sizeof(extent));
			reading->extents[reading->count++] = extent;
		}
	qsort(reading->extents, reading->count, sizeof(extent), by_key);
}

static enum fl_code locate_storages(const struct reading *reading, const struct fl_py *keys,
				    uint64_t at, struct fl_error *err)
{
	const struct fl_file *file = reading->scan->file;
	char count[COUNT_SIZE];

	for (size_t i = 0; fl_py_item(keys, i); i++) {
		struct extent *extent = find_extent(reading, fl_py_item(keys, i));

		FL_TRY(fl_file_read(file, at, COUNT_SIZE, count, err));
		if (!extent || fl_get_le(count, COUNT_SIZE) !=
				       extent->storage.bytes / fl_dtype_size(extent->storage.dtype))
			return fl_fail(err, FL_EDATA,
				       "%s: storage %zu is damaged, or its type is not supported",
				       file->name, i);
		extent->offset = at + COUNT_SIZE;
		at = extent->offset + extent->storage.bytes;
	}
	if (at == file->size)
		return FL_OK;
	return fl_fail(err, FL_EDATA,
		       "%s: truncated or damaged: its storages end at byte %ju of %ju", file->name,
		       (uintmax_t)at, (uintmax_t)file->size);
}

static enum fl_code add_view(void *context, const char *name, const struct fl_tensor_view *view,
			     struct fl_error *err)
{
	const struct reading *reading = context;
	const struct extent *extent = find_extent(reading, view->storage.key);

	if (!extent || !extent->offset)
		return fl_fail(err, FL_EDATA, "%s: the data of tensor %s is missing",
			       reading->scan->file->name, name);

	const struct fl_found_tensor found = {
		.offset = extent->offset + view->offset * fl_dtype_size(view->dtype),
		.end = extent->offset + extent->storage.bytes,
		.strides = view->strides,
	};

	return fl_scan_add(reading->scan, name, view->dtype, view->rank, view->shape, found, err);
}

enum fl_code fl_legacy_scan(struct fl_scan *scan, struct fl_error *err)
{
	struct fl_torch_pickle checkpoint = { 0 }, keys = { 0 };
	struct reading reading = { scan };
	uint64_t at;
	enum fl_code code = fl_legacy_load(&checkpoint, scan->file, &at, err);

	if (code == FL_OK)
		code = load_next(&keys, scan->file, &at, err);
	if (code == FL_OK) {
		list_storages(&reading, &checkpoint.pickle);
		code = locate_storages(&reading, keys.pickle.root, at, err);
	}
	if (code == FL_OK)
		code = fl_checkpoint_walk(&checkpoint.pickle, scan->file->name,
					  &scan->model->class_lists, add_view, &reading, err);
	free(reading.extents);
	fl_torch_unload(&checkpoint);
	fl_torch_unload(&keys);
	return code;
}
