/* A broadcast without a server: a copy of one file or folder for each client. */
#pragma once
#include <stdint.h>

#include "base/error.h"

struct fl_delivery;

/* `path` is a file, "-" or a model's folder. A folder or .safetensors file must be a whole model.
 * `flags` are enum fl_output_flags. *delivery is NULL on failure. */
enum fl_code fl_delivery_open(struct fl_delivery **delivery, const char *path, unsigned flags,
			      struct fl_error *err) FL_MUST_USE;
/* The XXH3 of every copy, as fl_model_checksum gives it. */
uint64_t fl_delivery_checksum(const struct fl_delivery *delivery);
/* The checksum of every copy's side files, as fl_model_side_checksum gives it. */
enum fl_code fl_delivery_side_checksum(const struct fl_delivery *delivery, uint64_t *checksum,
				       struct fl_error *err) FL_MUST_USE;
/* Where the copy for `id` goes: `pattern` with {id} filled in, and the source's name added if
 * that is a folder. The caller frees it. */
char *fl_delivery_target(const struct fl_delivery *delivery, const char *pattern, const char *id);
/* Make the folders above `target`, and put a whole copy there or nothing. FL_EDATA if the source
 * has changed since it was opened. */
enum fl_code fl_deliver(struct fl_delivery *delivery, const char *target,
			struct fl_error *err) FL_MUST_USE;
void fl_delivery_close(struct fl_delivery *delivery); /* Accepts NULL. */
