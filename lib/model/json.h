/* JSON in model files. */
#pragma once
#include <jansson.h>

#include "base/buffer.h"
#include "model/file.h"

#define FL_JSON_MAX 100000000 /* The safetensors library's limit. */

/* Parse a range of a file as one object without repeated keys. `what` names it in a refusal. */
enum fl_code fl_json_read(const struct fl_file *file, uint64_t offset, uint64_t size,
			  const char *what, json_t **root, struct fl_error *err) FL_MUST_USE;
/* Append `value` with its keys sorted, as json_dumps would with `flags`. */
void fl_json_add(struct fl_buffer *text, const json_t *value, size_t flags);
