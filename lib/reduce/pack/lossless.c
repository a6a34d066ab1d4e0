#include "reduce/pack/lossless.h"

#include <limits.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/folder_output.h"
#include "base/memory.h"
#include "base/text.h"
#include "model/bytes.h"

/* A model has at most GROWTH_MAX times its base's bytes plus FREE_BYTES. Otherwise a small pack
 * could fill a disk. */
#define GROWTH_MAX 8
#define FREE_BYTES ((uint64_t)256 << 20)

enum piece {
	END_OF_FILE,
	PLAIN_BYTES,
	TENSOR,
	PIECE_KINDS
};

/* Where a tensor lies that the base has too, with the same type and count. */
struct match {
	const struct fl_file *file;
	uint64_t offset;
	size_t tensor; /* Its index in the base. */
};

/* The work on one pack, in either direction. */
struct copy {
	struct fl_pack_writer *writer;
	struct fl_pack_reader *reader;
	const char *name, *folder;
	struct fl_hasher *hasher; /* For the file in hand. */
	uint64_t room; /* How many more bytes the model may have. */
	struct match *matches; /* In the order of their offsets. */
	size_t match_count;
};

static struct copy new_copy(const struct fl_model *base, const char *name)
{
	return (struct copy){ .name = name,
			      .hasher = fl_hasher_new(0),
			      .room = GROWTH_MAX * fl_model_layout(base)->bytes + FREE_BYTES };
}

static enum fl_code count_bytes(struct copy *copy, const void *bytes, size_t size,
				struct fl_error *err)
{
	if (size > copy->room)
		return fl_fail(err, FL_EDATA,
			       "%s: too large for a pack: over 256 MiB and %d times its base",
			       copy->name, GROWTH_MAX);
	copy->room -= size;
	fl_hasher_add(copy->hasher, bytes, size);
	return FL_OK;
}

static int by_offset(const void *a, const void *b)
{
	const struct match *x = a, *y = b;

	return x->offset != y->offset ? (x->offset > y->offset) - (x->offset < y->offset) :
					(x->tensor > y->tensor) - (x->tensor < y->tensor);
}

static void find_matches(struct copy *copy, const struct fl_model *model)
{
	const struct fl_layout *own = fl_model_layout(model),
			       *base = fl_model_layout(copy->writer->base);

	copy->matches = fl_alloc(own->count, sizeof(*copy->matches));
	for (size_t i = 0; i < own->count; i++) {
		const struct fl_tensor *other = fl_layout_find(base, own->tensors[i].name);
		struct match *match = &copy->matches[copy->match_count];

		if (!other || other->dtype != own->tensors[i].dtype ||
		    other->count != own->tensors[i].count)
			continue;
		match->tensor = (size_t)(other - base->tensors);
		match->file = fl_model_tensor_file(model, i, &match->offset);
		copy->match_count += match->file != NULL;
	}
	qsort(copy->matches, copy->match_count, sizeof(*copy->matches), by_offset);
}

static enum fl_code load(struct copy *copy, const struct fl_file *file, uint64_t *offset,
			 size_t size, struct fl_error *err)
{
	FL_TRY(fl_file_read(file, *offset, size, copy->writer->frame.elements, err));
	*offset += size;
	return count_bytes(copy, copy->writer->frame.elements, size, err);
}

static enum fl_code write_plain(struct copy *copy, const struct fl_file *file, uint64_t *offset,
				uint64_t end, struct fl_error *err)
{
	for (size_t size; (size = FL_MIN(end - *offset, FL_FRAME)) > 0;) {
		fl_add_le(&copy->writer->pending, PLAIN_BYTES, 1);
		fl_add_le(&copy->writer->pending, size, 4);
		FL_TRY(load(copy, file, offset, size, err));
		FL_TRY(fl_pack_write_bytes(copy->writer, size, err));
	}
	return FL_OK;
}

static enum fl_code write_tensor(struct copy *copy, const struct fl_file *file, uint64_t *offset,
				 size_t tensor, struct fl_error *err)
{
	const struct fl_holding held = fl_model_holding(copy->writer->base, tensor);

	fl_add_le(&copy->writer->pending, TENSOR, 1);
	fl_add_le(&copy->writer->pending, tensor, 4);
	for (uint64_t first = 0; first < held.count; first += FL_FRAME) {
		const size_t count = FL_MIN(held.count - first, FL_FRAME);

		FL_TRY(load(copy, file, offset, count * fl_dtype_size(held.dtype), err));
		FL_TRY(fl_pack_write_elements(copy->writer, tensor, held.dtype, first, count, err));
	}
	return FL_OK;
}

/* Tensors that are tied, or are views of one storage, overlap. The first of them is taken. */
static enum fl_code write_file(struct copy *copy, const struct fl_file *file, struct fl_error *err)
{
	uint64_t offset = 0;

	fl_hasher_reset(copy->hasher, 0);
	for (const struct match *match = copy->matches; match < copy->matches + copy->match_count;
	     match++)
		if (match->file->device == file->device && match->file->inode == file->inode &&
		    match->offset >= offset && match->offset <= file->size) {
			FL_TRY(write_plain(copy, file, &offset, match->offset, err));
			FL_TRY(write_tensor(copy, file, &offset, match->tensor, err));
		}
	FL_TRY(write_plain(copy, file, &offset, file->size, err));
	fl_add_le(&copy->writer->pending, END_OF_FILE, 1);
	fl_add_le(&copy->writer->pending, fl_hasher_value(copy->hasher), 8);
	return fl_file_check(file, err);
}

/* As in a copy of the folder, a link is the file behind it, and hidden folders are left out. */
static enum fl_code write_entry(void *context, const char *name, const struct stat *status,
				struct fl_error *err)
{
	if (S_ISDIR(status->st_mode))
		return *fl_path_name(name) == '.' ? FL_NO : FL_OK;

	struct copy *copy = context;
	char *path = fl_format("%s/%s", copy->folder, name);
	struct fl_file file = { 0 };
	struct stat target;
	enum fl_code code = stat(path, &target) == 0 && !S_ISREG(target.st_mode) ?
				    fl_fail(err, FL_EDATA, "%s: not a regular file", path) :
				    fl_file_open(&file, path, err);

	fl_add_le(&copy->writer->pending, strlen(name), 2);
	fl_buffer_add_text(&copy->writer->pending, name);
	if (code == FL_OK)
		code = write_file(copy, &file, err);
	fl_file_close(&file);
	free(path);
	return code;
}

enum fl_code fl_lossless_write(struct fl_pack_writer *writer, struct fl_model *model,
			       struct fl_error *err)
{
	struct copy copy = new_copy(writer->base, fl_model_name(model));

	copy.writer = writer;
	copy.folder = fl_model_folder(model);
	find_matches(&copy, model);

	const enum fl_code code = copy.folder ?
					  fl_folder_walk(copy.folder, write_entry, &copy, err) :
					  write_file(&copy, fl_model_first_file(model), err);

	fl_hasher_free(copy.hasher);
	free(copy.matches);
	return code;
}

static enum fl_code store(struct copy *copy, const struct fl_output *to, size_t size,
			  struct fl_error *err)
{
	FL_TRY(count_bytes(copy, copy->reader->frame.elements, size, err));
	return fl_write_all(to->fd, to->name, copy->reader->frame.elements, size, err);
}

static enum fl_code read_plain(struct copy *copy, const struct fl_output *to, struct fl_error *err)
{
	uint64_t size;

	FL_TRY(fl_pack_read_number(copy->reader, 4, FL_FRAME + 1, &size, err));
	FL_TRY(fl_pack_read_bytes(copy->reader, size, err));
	return store(copy, to, size, err);
}

static enum fl_code read_tensor(struct copy *copy, const struct fl_output *to, struct fl_error *err)
{
	struct fl_pack_reader *reader = copy->reader;
	uint64_t tensor;

	FL_TRY(fl_pack_read_number(reader, 4, fl_model_layout(reader->base)->count, &tensor, err));

	const struct fl_holding held = fl_model_holding(reader->base, tensor);

	for (uint64_t first = 0; first < held.count; first += FL_FRAME) {
		const size_t count = FL_MIN(held.count - first, FL_FRAME);

		FL_TRY(fl_pack_read_elements(reader, tensor, held.dtype, first, count, err));
		FL_TRY(store(copy, to, count * fl_dtype_size(held.dtype), err));
	}
	return FL_OK;
}

static enum fl_code read_file(struct copy *copy, const struct fl_output *to, struct fl_error *err)
{
	uint64_t piece, checksum = 0;

	fl_hasher_reset(copy->hasher, 0);
	do {
		FL_TRY(fl_pack_read_number(copy->reader, 1, PIECE_KINDS, &piece, err));
		FL_TRY(piece == PLAIN_BYTES ? read_plain(copy, to, err) :
		       piece == TENSOR	    ? read_tensor(copy, to, err) :
					      fl_pack_read(copy->reader, &checksum, 8, err));
	} while (piece != END_OF_FILE);
	if (checksum != fl_hasher_value(copy->hasher))
		return fl_fail(err, FL_EDATA, "%s: what it holds fails its checksum", copy->name);
	return FL_OK;
}

static enum fl_code read_entry(struct copy *copy, const struct fl_folder_output *folder,
			       struct fl_error *err)
{
	struct fl_output file = { .name = folder->name };
	char name[PATH_MAX] = { 0 };
	uint64_t length;

	FL_TRY(fl_pack_read_number(copy->reader, 2, sizeof(name), &length, err));
	FL_TRY(fl_pack_read(copy->reader, name, length, err));
	FL_TRY(fl_create_entry(folder->staging, name, 0666, copy->name, &file.fd, err));

	enum fl_code code = read_file(copy, &file, err);

	if (code == FL_OK)
		code = fl_flush(file.fd, file.name, false, err);
	fl_close(&file.fd);
	return code;
}

static enum fl_code read_folder(struct copy *copy, const char *path, unsigned flags,
				struct fl_error *err)
{
	struct fl_folder_output folder;
	enum fl_code code = fl_folder_output_open(&folder, path, flags, err);

	while (code == FL_OK && copy->reader->offset < copy->reader->end)
		code = read_entry(copy, &folder, err);
	if (code == FL_OK)
		code = fl_folder_output_commit(&folder, err);
	fl_folder_output_close(&folder);
	return code;
}

static enum fl_code read_lone_file(struct copy *copy, const char *path, unsigned flags,
				   struct fl_error *err)
{
	struct fl_output file;
	enum fl_code code = fl_output_open(&file, path, flags, err);

	if (code == FL_OK)
		code = read_file(copy, &file, err);
	if (code == FL_OK)
		code = fl_output_commit(&file, err);
	fl_output_close(&file);
	return code;
}

/* Each file's own checksum proves it right, so the base's is computed only to explain a failure. */
enum fl_code fl_lossless_read(struct fl_pack_reader *reader, const char *path, unsigned flags,
			      struct fl_error *err)
{
	struct copy copy = new_copy(reader->base, reader->file->name);
	struct fl_error why;

	copy.reader = reader;

	const enum fl_code code = fl_text_is(reader->head.extension, "/") ?
					  read_folder(&copy, path, flags, err) :
					  read_lone_file(&copy, path, flags, err);

	fl_hasher_free(copy.hasher);
	if (code == FL_EDATA && fl_pack_check_base(reader, &why) == FL_EDATA)
		*err = why;
	return code;
}
