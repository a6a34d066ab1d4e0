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
	uint64_t offset, count;
	uint32_t file, crc;
	uint32_t source_file; /* The file that it came from, even if it was unpacked. */
	uint32_t order; /* Its position in the input's own order. */
	/* As in struct fl_holding. In an output, the first tied tensor's index. */
	uint32_t storage;
	uint8_t dtype;
	bool is_present, is_big_endian;
	/* It is not among a folder's main weights, so other models may lack it. */
	bool is_optional;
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

/* One file of weights in a folder, or one set of shards. */
struct fl_folder_part {
	char *path; /* Of the file or the index, within the folder. */
	uint32_t first_file, file_count;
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
	struct fl_crc_check *file_checks; /* One for each whole file, or NULL; see survey.h. */
	json_t *metadata; /* Strings by name, or NULL. */
	json_t *class_lists; /* A checkpoint's, as checksums by name, or NULL. */
	char *folder; /* NULL unless it is a folder. */
	struct fl_folder_part *parts;
	size_t part_count;
	const struct fl_folder_part *main_part; /* NULL if all weights are in sub-folders. */
	char separator; /* Between the numbers of a text file. */
	bool is_one_row;
	bool is_inexact; /* See fl_model_is_exact. */
	struct fl_packed *packed; /* NULL unless it came out of a pack. */
	uint64_t checksum, side; /* Kept by fl_model_checksums. */
};

/* Where a scan found a tensor. */
struct fl_found_tensor {
	uint64_t offset; /* From the start of the member's contents, or else of the file. */
	uint64_t end; /* The tensor must end by this offset. 0: by the member's or file's end. */
	const struct fl_zip_member *member;
	const uint64_t *strides; /* In elements. NULL means C order. */
	bool is_big_endian, is_in_scratch;
	/* fl_scan_add and fl_scan_find_ties set the rest. */
	uint32_t file, storage;
	bool is_optional;
};

/* A model being opened. A format's scan reads `file`, the one opened last. */
struct fl_scan {
	struct fl_model *model;
	const struct fl_model_options *options;
	struct fl_layout layout;
	struct fl_found_tensor *found; /* One for each tensor, in the order of adding. */
	size_t capacity;
	const struct fl_file *file;
	const char *prefix; /* For the names of the file's tensors: its sub-folder, or NULL. */
	bool is_optional; /* The file is not among its folder's main weights. */
	struct fl_zip *zips, *zip; /* For each file, and for `file`; empty if it is no zip. */
	unsigned char head[1024]; /* The file's first bytes, then zeros. */
	size_t head_size;
};

struct fl_model_output {
	const struct fl_format *format;
	const struct fl_layout *layout;
	const struct fl_model *like; /* Or NULL. */
	size_t *origins; /* Each tensor's index in like's layout, or NULL if like's form is lost. */
	bool has_like_names; /* The layout has exactly the names of like's. */
	uint32_t *next_tied; /* The next tensor that is tied to each, or 0. */
	const struct fl_observer *observer;
	char *name;
	json_t *metadata;
	struct fl_output file;
	struct fl_folder_output folder;
	/* The format's `begin` fills the rest. files[0] is already open, except for a folder. */
	struct fl_file *files, scratch;
	size_t file_count;
	size_t *prefix_lengths; /* Of the sub-folder in each tensor's name, or NULL. */
	size_t first_summed, summed_count; /* The files that the checksum covers. */
	struct fl_tensor_place *places;
	struct fl_zip_writer *zip; /* If the file is a zip. A place's `crc` is a member's index. */
	bool is_finished;
};

/* The name that a tensor has inside its file. */
static inline const char *fl_stored_name(const struct fl_model_output *output, size_t tensor)
{
	return output->layout->tensors[tensor].name +
	       (output->prefix_lengths ? output->prefix_lengths[tensor] : 0);
}

struct fl_format {
	const char *name;
	const char *extensions[6]; /* The first is the usual one. */
	bool has_metadata, has_one_tensor, is_text;
	bool shares_storage; /* Tied tensors are stored once. */
	/* Whether the file's content looks like this format. NULL if content cannot tell. */
	bool (*recognise)(const struct fl_scan *scan);
	enum fl_code (*scan)(struct fl_scan *scan, struct fl_error *err);
	/* In the place of `scan`, for a file that encodes another model: open that model. */
	enum fl_code (*open)(struct fl_scan *scan, struct fl_model **model, struct fl_error *err);
	/* Write all but the values, and give each tensor its place. NULL if it is only read. */
	enum fl_code (*begin)(struct fl_model_output *output, struct fl_error *err);
	/* Called after the last value is written. May be NULL. */
	enum fl_code (*finish)(struct fl_model_output *output, struct fl_error *err);
};

extern const struct fl_format fl_safetensors_format, fl_folder_format, fl_npy_format, fl_npz_format,
	fl_torch_format, fl_text_format, fl_raw_format, fl_pack_format;

/* format/table.c. Find a format that can be written, or NULL. `extension` may be NULL. */
const struct fl_format *fl_format_named(const char *name);
const struct fl_format *fl_format_of_path(const char *path, const char **extension);
/* Decide the format of scan->file, by its content and its name. */
enum fl_code fl_format_detect(const struct fl_scan *scan, const struct fl_format **format,
			      struct fl_error *err) FL_MUST_USE;

/* scan/scan.c. Open another of the model's files, and find its format. */
enum fl_code fl_scan_open(struct fl_scan *scan, const char *path, const struct fl_format **format,
			  struct fl_error *err) FL_MUST_USE;
/* Add a tensor of scan->file, refusing one that reaches past its end. Strides are copied. */
enum fl_code fl_scan_add(struct fl_scan *scan, const char *name, enum fl_dtype dtype, unsigned rank,
			 const uint64_t *shape, struct fl_found_tensor found,
			 struct fl_error *err) FL_MUST_USE;
/* The layout of `like`, with other places, which it takes over. */
struct fl_shared_layout *fl_borrow_layout(const struct fl_model *like,
					  struct fl_tensor_place *places);
/* Make the model's scratch file, unless it has one. */
enum fl_code fl_scan_need_scratch(struct fl_scan *scan, struct fl_error *err) FL_MUST_USE;

/* read.c */
static inline const struct fl_file *fl_model_file(const struct fl_model *model, uint32_t file)
{
	return file == FL_SCRATCH ? &model->scratch : &model->files[file];
}

enum fl_code fl_crc_check_finish(struct fl_crc_check *check, const struct fl_model *model,
				 const struct fl_layout *layout, struct fl_error *err) FL_MUST_USE;
/* Refuse a range that is not inside a tensor of `size` elements: that is the caller's mistake. */
enum fl_code fl_range_check(size_t tensor, uint64_t size, uint64_t first, size_t count,
			    struct fl_error *err) FL_MUST_USE;

/* survey.c. Tell `crc` of the surveyed blocks within its range. */
void fl_survey_note_crcs(const struct fl_survey *survey, struct fl_crc *crc);

/* scan/match.c. Give tied tensors the same `storage`, once the layout is finished. */
void fl_scan_find_ties(struct fl_scan *scan);
/* For each tensor of the options' `like`, find the scanned tensor that stands for it, or NULL. */
enum fl_code fl_scan_match(struct fl_scan *scan, const struct fl_tensor **sources,
			   struct fl_error *err) FL_MUST_USE;

/* scan/place.c. Give each tensor of `layout` the place of its source, unpacking those that cannot
 * be read in place. */
enum fl_code fl_scan_place(struct fl_scan *scan, const struct fl_layout *layout,
			   const struct fl_tensor *const *sources, struct fl_tensor_place *places,
			   struct fl_error *err) FL_MUST_USE;

/* create.c. Tensor indices, in the order of `like` if its form is kept. The caller frees them. */
size_t *fl_output_order(const struct fl_model_output *output);
/* Give a file its size, so that a full disk shows before the work, and write its first bytes. */
enum fl_code fl_output_lay_out(struct fl_file *file, const struct fl_buffer *head, uint64_t size,
			       struct fl_error *err) FL_MUST_USE;

/* folder/search.c. Whether a file is named like model-00001-of-00003.safetensors, like the index of
 * such shards, or like an adapter's weights. */
bool fl_is_shard_name(const char *name);
bool fl_is_index_name(const char *name);
bool fl_is_adapter_name(const char *name);
/* False for the name of a hidden folder, or of one with a trainer's checkpoints. */
bool fl_may_hold_part(const char *name);
/* Fill in the `folder`, `parts` and `main_part` of the scan's model, without the parts' files. */
enum fl_code fl_find_folder_parts(struct fl_scan *scan, struct fl_error *err) FL_MUST_USE;
/* The part that holds a folder's main weights, or NULL if all are in sub-folders. */
const struct fl_folder_part *fl_main_part(const struct fl_folder_part *parts, size_t count);
/* The length of a path's leading folders, with their last slash. */
int fl_subfolder_length(const char *path);

/* folder/writer.c */
enum fl_code fl_folder_begin(struct fl_model_output *output, struct fl_error *err) FL_MUST_USE;

/* folder/side_files.c. Copy the side files of the output's `like` into its folder. */
enum fl_code fl_copy_side_files(const struct fl_model_output *output,
				struct fl_error *err) FL_MUST_USE;

/* format/safetensors.c. Lay out output->files[file] for the tensors whose places name that file. */
enum fl_code fl_safetensors_begin_file(struct fl_model_output *output, uint32_t file,
				       struct fl_error *err) FL_MUST_USE;
