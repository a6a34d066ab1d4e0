/* Reading and writing the JSON of safetensors headers, shard indexes and side files. */
#pragma once
#include <jansson.h>

#include "base/buffer.h"
#include "model/file.h"

#define FL_JSON_MAX 100000000 /* The safetensors library's limit. */

/* Parse a range of a file as one object, and visit its members in turn. Only one is in memory at a
 * time, so repeated keys are refused only inside a member. `what` names the range in messages. */
typedef enum fl_code fl_json_visit(void *context, const char *key, json_t *value,
				   struct fl_error *err);
enum fl_code fl_json_read(const struct fl_file *file, uint64_t offset, uint64_t size,
			  const char *what, fl_json_visit *visit, void *context,
			  struct fl_error *err) FL_MUST_USE;
/* Parse a whole side file, refusing one so large that it could fill the memory. Text that is not
 * JSON is no failure: *value is then NULL, and `fault`, which may be NULL, says why. */
enum fl_code fl_json_load(const char *path, json_t **value, json_error_t *fault,
			  struct fl_error *err) FL_MUST_USE;
/* Append `value`, as json_dumps would with `flags`. */
void fl_json_add(struct fl_buffer *text, const json_t *value, size_t flags);
