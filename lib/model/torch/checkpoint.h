/* Walking a PyTorch checkpoint's pickle, to find its tensors and give them dotted names. */
#pragma once
#include <jansson.h>

#include "base/buffer.h"
#include "model/torch/plain.h"
#include "model/torch/tensor_view.h"

/* Append a dict's key as text: 7, 0.5, None, or for a tuple or an object its parts, as in a,1.
 * False if it has no such form. */
bool fl_py_add_key_text(struct fl_buffer *text, const struct fl_py *key);
/* Extend a dotted name by the key of a container's item. False if that cannot be in a name. */
bool fl_name_item(struct fl_buffer *name, const struct fl_py *container, size_t index);

/* Visit each tensor under each of its names, in the checkpoint's order. Refuses a cycle, excessive
 * repetition of shared values, and tensors that no name reaches. It sets the values' `mark`, and
 * adds the checksum of each list of classes to *class_lists. */
typedef enum fl_code fl_tensor_view_visit(void *context, const char *name,
					  const struct fl_tensor_view *view, struct fl_error *err);
enum fl_code fl_checkpoint_walk(struct fl_pickle *pickle, const char *file, json_t **class_lists,
				fl_tensor_view_visit *visit, void *context,
				struct fl_error *err) FL_MUST_USE;
