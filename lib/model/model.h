/* Models in files, in every format of flpipe-models(5).
 *
 * Whatever a file's own arrangement, values pass through here as little-endian elements in C
 * order. `tensor` is an index into the layout; `first` and `count` are in elements. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "model/choice.h"

#define FL_BOX_MAGIC "format=flpipe-box " /* How a box from fl-mask begins. */

/* An open input. Any number may be open, whatever `ulimit -n`: past half of that limit, a model
 * holds no descriptor between reads. All calls but close may come from many threads at once. */
struct fl_model;

/* Open the model in a pack. On success it takes over `file`. */
struct fl_file;
struct fl_model_options;
typedef enum fl_code fl_pack_opener(struct fl_model **model, struct fl_file *file,
				    const struct fl_model_options *options, struct fl_error *err);

struct fl_model_options {
	/* Refuse, before any costly work, a model that does not match `like`. One that does takes
	 * like's layout, and the two may be closed in either order. It may still hold a tensor in
	 * another float type, or under another name that is tied to it. */
	const struct fl_model *like;
	bool has_dtype; /* --dtype: the type of raw and text files. */
	enum fl_dtype dtype;
	bool layout_only; /* No values will be read, so unpack none. */
	const struct fl_tensor_choice *needed; /* With `like`: the tensors that must match. */
	/* With `like`: the dimension in which a tensor may differ, or -1. It may be NULL. */
	int (*free_dimension)(const struct fl_tensor *tensor);
	const char *output; /* A sub-folder that holds this path is no part of a folder's model. */
	/* With this and `like`, the file may be a pack. Its base must stay open while the model is
	 * read. That is `base`, which was opened like `like`, or if that is NULL `like` itself. */
	fl_pack_opener *open_pack;
	struct fl_model *base;
	bool deltas; /* The model is a difference from that base. */
};

/* `path` is a file, a folder, a pipe or "-"; `options` may be NULL. *model is NULL on failure. */
enum fl_code fl_model_open(struct fl_model **model, const char *path,
			   const struct fl_model_options *options,
			   struct fl_error *err) FL_MUST_USE;
void fl_model_close(struct fl_model *model); /* Accepts NULL. */
/* Warn if a file is named as one shard of several. */
void fl_warn_of_shard(const char *path, const struct fl_observer *observer);

const struct fl_layout *fl_model_layout(const struct fl_model *model);
/* Whether the names and shapes in the model's files are exactly those of its layout. */
bool fl_model_is_exact(const struct fl_model *model);

/* How the model holds a tensor of its layout. It is read in this type, up to this count. */
struct fl_holding {
	bool is_present;
	enum fl_dtype dtype;
	uint64_t count;
	size_t storage; /* Tied tensors have the same number. */
};

struct fl_holding fl_model_holding(const struct fl_model *model, size_t tensor);
/* The type that holds a tensor's values from all of the models. */
enum fl_dtype fl_models_widest(struct fl_model *const *models, size_t n, size_t tensor);

const char *fl_model_name(const struct fl_model *model); /* For messages. */
/* "safetensors", "folder", "npy", "npz", "torch", "text" or "raw". */
const char *fl_model_format(const struct fl_model *model);
/* The extension for a model in the same format: ".npz", or "/" for a folder. */
const char *fl_model_extension(const struct fl_model *model);
/* A value of the file's metadata, or NULL. Only safetensors files and folders have any. */
const char *fl_model_metadata(const struct fl_model *model, const char *key);
/* Whether writing to `path` would replace the model, or one of its files. */
bool fl_model_is_at(const struct fl_model *model, const char *path);

/* Ranges may be read in any order, and more than once. */
enum fl_code fl_model_read(struct fl_model *model, size_t tensor, uint64_t first, size_t count,
			   void *elements, struct fl_error *err) FL_MUST_USE;
/* Call after the last read, before anyone sees a result. FL_EDATA if a file has changed since it
 * was opened, or fails a CRC. It reads only those bytes under a CRC that were not read yet. */
enum fl_code fl_model_verify(struct fl_model *model, struct fl_error *err) FL_MUST_USE;
/* XXH3 of the file, or of a folder's main weight files joined in the order of their names. */
enum fl_code fl_model_checksum(struct fl_model *model, uint64_t *checksum,
			       struct fl_error *err) FL_MUST_USE;
/* Whether `path`, within a folder, is a file or an index of weights that count. The main weights
 * always do, and others if `other`, which may be NULL, has weights in the same place. */
bool fl_model_has_weights_in(const struct fl_model *model, const char *path,
			     const struct fl_model *other);
/* The path of a file beside a model's weights, which the caller frees, or NULL if it has none. */
char *fl_model_side_path(const struct fl_model *model, const char *name);
/* A checksum of the names and bytes of a folder's other files, outside hidden folders. It is 0 if
 * there are none. */
enum fl_code fl_model_side_checksum(const struct fl_model *model, uint64_t *checksum,
				    struct fl_error *err) FL_MUST_USE;

/* A model being written, which appears whole or not at all. */
struct fl_model_output;

struct fl_model_output_options {
	/* The model whose form to keep: metadata, the order and nesting of tensors, shards and side
	 * files, and its format if the path names none. It must stay open until the commit. */
	const struct fl_model *like;
	const struct fl_model *metadata_like; /* If given, its metadata take the place of like's. */
	/* Each tensor's index in like's layout. Without it, like's form is kept only if the names
	 * are all the same. */
	const size_t *origins;
	/* Whether two tensors that are tied in `like` stay tied: what is written to `first` then
	 * goes to both. If it is NULL, none do. */
	bool (*stay_tied)(const void *context, size_t first, size_t second);
	const void *context;
	const char *format; /* Overrides the path's extension. */
	const char *usual_format; /* Without `like`, the format if the path names none. */
	const struct fl_field *metadata; /* Added to like's. Refused if the format has none. */
	size_t metadata_count;
	unsigned flags; /* enum fl_output_flags */
	const struct fl_observer *observer; /* Is warned of whatever could not be kept. */
};

/* `path` is a file, "DIR/", or NULL or "-" for stdout, which must not be a terminal unless the
 * format is text. The layout must outlive the output. `options` may be NULL. With nothing else
 * to go by, the format is safetensors. */
enum fl_code fl_model_create(struct fl_model_output **output, const char *path,
			     const struct fl_layout *layout,
			     const struct fl_model_output_options *options,
			     struct fl_error *err) FL_MUST_USE;
/* Threads may write ranges in any order, and more than once. Every element must be written. */
enum fl_code fl_model_write(struct fl_model_output *output, size_t tensor, uint64_t first,
			    size_t count, const void *elements, struct fl_error *err) FL_MUST_USE;
/* Replace a metadata value by one of the same length, for values known only after writing. Call it
 * before the checksum and the commit. */
enum fl_code fl_model_output_amend(struct fl_model_output *output, const char *key,
				   const char *value, struct fl_error *err) FL_MUST_USE;
/* Replace a side file of a folder. FL_NO if the output is no folder. */
enum fl_code fl_model_output_put_side(struct fl_model_output *output, const char *name,
				      const struct fl_buffer *contents,
				      struct fl_error *err) FL_MUST_USE;
/* The value that fl_model_checksum will give. Call after the last write, even after the commit. */
enum fl_code fl_model_output_checksum(struct fl_model_output *output, uint64_t *checksum,
				      struct fl_error *err) FL_MUST_USE;
enum fl_code fl_model_commit(struct fl_model_output *output, struct fl_error *err) FL_MUST_USE;
/* Always call this. Without a commit, it discards what was written. Accepts NULL. */
void fl_model_output_close(struct fl_model_output *output);
