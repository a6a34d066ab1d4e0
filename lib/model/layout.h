/* What a model holds, without the values: the names, types and shapes of its tensors.
 * Tensors stand in the natural order of their names, whatever a file's own order, so that an
 * index means the same tensor in all models whose layouts match. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "model/dtype.h"
#include "record/record.h"

#define FL_TENSORS_MAX 1000000
#define FL_RANK_MAX 32
#define FL_TENSOR_NAME_MAX 4096
#define FL_MODEL_BYTES_MAX ((uint64_t)1 << 56)
/* The name of the one tensor of a file that has no names, such as .npy or text. */
#define FL_UNNAMED "-"

struct fl_tensor {
	char *name;
	enum fl_dtype dtype;
	unsigned rank;
	uint64_t *shape;
	uint64_t count; /* Elements: 1 for rank 0, and 0 if any dimension is 0. */
	uint64_t offset; /* In bytes, if all tensors lay end to end without padding. */
	size_t added; /* How many tensors were added before it. */
};

/* Zero a layout, add tensors in any order, then finish it. Threads may share a finished one. */
struct fl_layout {
	struct fl_tensor *tensors;
	size_t count, capacity;
	uint64_t elements, bytes;
};

/* Both refuse with FL_EDATA and a message that names the tensor, but no file. */
enum fl_code fl_layout_add(struct fl_layout *layout, const char *name, enum fl_dtype dtype,
			   unsigned rank, const uint64_t *shape, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_layout_finish(struct fl_layout *layout, struct fl_error *err) FL_MUST_USE;
/* Call after changing the types or counts of tensors. */
void fl_layout_recount(struct fl_layout *layout);
void fl_layout_copy(struct fl_layout *copy, const struct fl_layout *layout);
void fl_layout_free(struct fl_layout *layout); /* Leaves it empty. */

/* NULL if there is none. Its index is the result minus layout->tensors. */
const struct fl_tensor *fl_layout_find(const struct fl_layout *layout, const char *name);

/* FL_EDATA at the first difference, as "WHO: tensor w has shape [3], but [4] in WANTED_WHO". */
enum fl_code fl_layout_compare(const struct fl_layout *layout, const char *who,
			       const struct fl_layout *wanted, const char *wanted_who,
			       struct fl_error *err) FL_MUST_USE;

/* The refusals of fl_layout_compare: for two tensors of one name, and for a missing name. */
enum fl_code fl_tensor_compare(const struct fl_tensor *got, const char *who,
			       const struct fl_tensor *wanted, const char *wanted_who,
			       struct fl_error *err) FL_MUST_USE;
enum fl_code fl_layout_refuse_missing(const struct fl_layout *layout, const char *who,
				      const struct fl_layout *wanted, const char *wanted_who,
				      const char *name, struct fl_error *err) FL_MUST_USE;

/* Put "WHO: tensor NAME: " before the message, or only "WHO: " if the tensor has no name. */
static inline enum fl_code fl_fail_in_tensor(struct fl_error *err, const char *who,
					     const struct fl_tensor *tensor)
{
	if (strcmp(tensor->name, FL_UNNAMED) != 0)
		fl_error_prefix(err, "tensor %s", tensor->name);
	return fl_fail_at(err, "%s", who);
}

bool fl_layout_has_dtype(const struct fl_layout *layout, enum fl_dtype dtype);

/* Append a line for each tensor: name=fc.weight dtype=F32 shape=[4,3] */
void fl_layout_put(struct fl_buffer *lines, const struct fl_layout *layout);
/* Add the tensor of one such line. Other keys are ignored. */
enum fl_code fl_layout_add_record(struct fl_layout *layout, const struct fl_record *record,
				  struct fl_error *err) FL_MUST_USE;

static inline uint64_t fl_tensor_bytes(const struct fl_tensor *tensor)
{
	return tensor->count * fl_dtype_size(tensor->dtype);
}

bool fl_tensor_same_shape(const struct fl_tensor *a, const struct fl_tensor *b);
/* Print the shape as "[4,3]". Returns `text`. */
#define FL_SHAPE_SIZE (FL_RANK_MAX * 21 + 2)
char *fl_print_shape(char text[FL_SHAPE_SIZE], const struct fl_tensor *tensor);
/* Append a tensor's name, dtype and shape to a line, without ending the line. */
void fl_tensor_put(struct fl_buffer *line, const struct fl_tensor *tensor);
