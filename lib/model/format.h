/* What the formats share. Only lib/model includes this.
 *
 * A format scans a file and says where each tensor lies. Whatever cannot be read in place is
 * then unpacked into a scratch file, so that every later read is one pread. Writing mirrors it:
 * a format lays out its file and says where each tensor goes. */
#pragma once
#include <jansson.h>
#include <stdatomic.h>

#include "base/folder.h"
#include "base/folder_output.h"
#include "base/output.h"
#include "model/file.h"
#include "model/model.h"
#include "model/zip/crc.h"
#include "model/zip/zip.h"

#define FL_SCRATCH UINT32_MAX /* As a file's index: the scratch file. */
#define FL_NO_CRC UINT32_MAX

/* Where a tensor's elements lie, in C order. It has no padding, so that memcmp can compare it. */
struct fl_tensor_place {
	uint64_t offset;
	uint32_t file, crc;
	uint32_t source_file; /* The file that it came from, even if it was unpacked. */
	/* `order`: its position in the input's own order. */
	uint32_t order : 31, is_big_endian : 1;
};

/* A layout and its places, counted by reference, since models from one trainer have the same. */
struct fl_shared_layout {
	atomic_size_t users;
	struct fl_shared_layout *layout_owner; /* Whose layout this borrows; NULL if none. */
	struct fl_layout layout;
	struct fl_tensor_place *places;
};

/* A zip member whose CRC is checked as it is read in place. */
struct fl_crc_check {
	struct fl_crc crc;
	uint32_t expected, file;
	size_t tensor; /* A tensor in the member, to name in the message. */
};

struct fl_model {
	char *name;
	const struct fl_format *format;
	const char *extension;
	struct fl_shared_layout *shared;
	uint64_t shift; /* Added to each place's offset: files may differ in their header's size. */
	struct fl_file *files, scratch;
	size_t file_count;
	struct fl_crc_check *crc_checks;
	size_t crc_check_count;
	json_t *metadata; /* Strings by name, or NULL. */
	char *folder, *index_name; /* NULL unless a folder; the index only if it has shards. */
	char separator; /* Between the numbers of a text file. */
	bool is_one_row;
	bool is_partial; /* It lacks some tensors of its layout. */
};

/* Where a scan found a tensor. */
struct fl_found_tensor {
	uint64_t offset; /* From the start of the member's contents, or else of the file. */
	uint64_t end; /* The tensor must end by this offset. 0: by the member's or file's end. */
	const struct fl_zip_member *member;
	const uint64_t *strides; /* In elements. NULL means C order. */
	bool is_big_endian, is_in_scratch;
	uint32_t file; /* fl_scan_add sets it. */
};

/* A model being opened. A format's scan reads `file`, the one opened last. */
struct fl_scan {
	struct fl_model *model;
	const struct fl_model_options *options;
	struct fl_layout layout;
	struct fl_found_tensor *found; /* One for each tensor, in the order of adding. */
	size_t capacity;
	const struct fl_file *file;
	struct fl_zip *zips, *zip; /* For each file, and for `file`; empty if it is no zip. */
	unsigned char head[1024]; /* The file's first bytes, then zeros. */
	size_t head_size;
};

struct fl_model_output {
	const struct fl_format *format;
	const struct fl_layout *layout;
	const struct fl_model *like; /* Or NULL. */
	bool has_like_layout; /* `like` is given, and its layout equals `layout`. */
	const struct fl_observer *observer;
	char *name;
	json_t *metadata;
	struct fl_output file;
	struct fl_folder_output folder;
	/* The format's `begin` fills the rest. files[0] is already open, except for a folder. */
	struct fl_file *files, scratch;
	size_t file_count;
	struct fl_tensor_place *places;
	struct fl_zip_writer *zip; /* If the file is a zip. A place's `crc` is a member's index. */
	bool is_finished;
};

struct fl_format {
	const char *name;
	const char *extensions[6]; /* The first is the usual one. */
	bool has_metadata, has_one_tensor, is_text;
	/* Whether the file's content looks like this format. NULL if content cannot tell. */
	bool (*recognise)(const struct fl_scan *scan);
	enum fl_code (*scan)(struct fl_scan *scan, struct fl_error *err);
	/* Write all but the values, and give each tensor its place. */
	enum fl_code (*begin)(struct fl_model_output *output, struct fl_error *err);
	/* Called after the last value is written. May be NULL. */
	enum fl_code (*finish)(struct fl_model_output *output, struct fl_error *err);
};

extern const struct fl_format fl_safetensors_format, fl_folder_format, fl_npy_format, fl_npz_format,
	fl_torch_format, fl_text_format, fl_raw_format;

/* format.c. Both return NULL if no format matches. `extension` may be NULL. */
const struct fl_format *fl_format_named(const char *name);
const struct fl_format *fl_format_of_path(const char *path, const char **extension);
/* Decide the format of scan->file, by its content and its name. */
enum fl_code fl_format_detect(const struct fl_scan *scan, const struct fl_format **format,
			      struct fl_error *err) FL_MUST_USE;

/* scan.c. Open another of the model's files, and find its format. */
enum fl_code fl_scan_open(struct fl_scan *scan, const char *path, const struct fl_format **format,
			  struct fl_error *err) FL_MUST_USE;
/* Add a tensor of scan->file, refusing one that reaches past its end. Strides are copied. */
enum fl_code fl_scan_add(struct fl_scan *scan, const char *name, enum fl_dtype dtype, unsigned rank,
			 const uint64_t *shape, struct fl_found_tensor found,
			 struct fl_error *err) FL_MUST_USE;
/* Make the model's scratch file, unless it has one. */
enum fl_code fl_scan_need_scratch(struct fl_scan *scan, struct fl_error *err) FL_MUST_USE;

/* read.c */
static inline const struct fl_file *fl_model_file(const struct fl_model *model, uint32_t file)
{
	return file == FL_SCRATCH ? &model->scratch : &model->files[file];
}

enum fl_code fl_crc_check_finish(struct fl_crc_check *check, const struct fl_model *model,
				 const struct fl_layout *layout, struct fl_error *err) FL_MUST_USE;
/* Refuse a range that is not inside a tensor: that is the caller's mistake. */
enum fl_code fl_range_check(const struct fl_layout *layout, size_t tensor, uint64_t first,
			    size_t count, struct fl_error *err) FL_MUST_USE;

/* unpack.c. Give each found tensor its place, unpacking those that cannot be read in place. */
enum fl_code fl_scan_place(struct fl_scan *scan, struct fl_tensor_place *places,
			   struct fl_error *err) FL_MUST_USE;

/* create.c. Tensor indices, in the order of `like` if has_like_layout. The caller frees them. */
size_t *fl_output_order(const struct fl_model_output *output);
/* Give a file its size, so that a full disk shows before the work, and write its first bytes. */
enum fl_code fl_output_lay_out(struct fl_file *file, const struct fl_buffer *head, uint64_t size,
			       struct fl_error *err) FL_MUST_USE;

/* folder.c. Whether a file is named like model-00001-of-00003.safetensors. */
bool fl_is_shard_name(const char *name);

/* side_files.c. Copy the side files of the output's `like` into its folder. */
enum fl_code fl_copy_side_files(const struct fl_model_output *output,
				struct fl_error *err) FL_MUST_USE;

/* safetensors.c. Lay out output->files[file] for the tensors whose places name that file. */
enum fl_code fl_safetensors_begin_file(struct fl_model_output *output, uint32_t file,
				       struct fl_error *err) FL_MUST_USE;
