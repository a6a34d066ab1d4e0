/* A folder of models, each named by its checksum. A model in it is always whole, and is durable
 * after fl_store_sync. One process uses a store at a time. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define FL_LABEL_SIZE 40

/* A model's name in any store: fl_model_checksum's 16 digits, then its extension, which is "/"
 * for a folder. As in "3f9c0a1b2c3d4e5f.safetensors". Empty means none. */
struct fl_label {
	char text[FL_LABEL_SIZE];
};

/* False unless `text` is such a name. A label that passes is safe to use in a path. */
bool fl_label_parse(struct fl_label *label, const char *text);
struct fl_label fl_label_of(uint64_t checksum, const char *extension);
/* Compute the label of the model at `path`. A file that is no model is refused. */
enum fl_code fl_label_model(struct fl_label *label, const char *path,
			    struct fl_error *err) FL_MUST_USE;
uint64_t fl_label_checksum(const struct fl_label *label);
const char *fl_label_extension(const struct fl_label *label);

/* Set a finished file's time a second back. A later write then changes that time for certain, and a
 * reader need not wait for the clock's next tick to rely on it. */
void fl_backdate(const char *path);

/* The folder must exist. */
struct fl_store {
	const char *folder;
	unsigned flags; /* enum fl_output_flags */
};

/* The path of a model in the store. The caller frees it. */
char *fl_store_path(const struct fl_store *store, const struct fl_label *label);
bool fl_store_has(const struct fl_store *store, const struct fl_label *label);
/* FL_EDATA if the stored model no longer has its checksum. */
enum fl_code fl_store_check(const struct fl_store *store, const struct fl_label *label,
			    struct fl_error *err) FL_MUST_USE;
/* Copy in the model at `path`, which must have that label. */
enum fl_code fl_store_copy_in(const struct fl_store *store, const char *path,
			      const struct fl_label *label, struct fl_error *err) FL_MUST_USE;
/* Compute the label of the model at `path`, and copy the model in. */
enum fl_code fl_store_import(const struct fl_store *store, const char *path, struct fl_label *label,
			     struct fl_error *err) FL_MUST_USE;
/* Move in a model from the same file system, whose label is known to be right. */
enum fl_code fl_store_adopt(const struct fl_store *store, const char *path,
			    const struct fl_label *label, struct fl_error *err) FL_MUST_USE;
/* Make the store's models durable. Call this before storing anything that names one. */
enum fl_code fl_store_sync(const struct fl_store *store, struct fl_error *err) FL_MUST_USE;
/* Put a copy at `stem` and the model's extension, as "out/last" gives out/last.npz. */
enum fl_code fl_store_export(const struct fl_store *store, const struct fl_label *label,
			     const char *stem, struct fl_error *err) FL_MUST_USE;
/* Remove every model but these, and what killed writers left. Other files stay. */
enum fl_code fl_store_prune(const struct fl_store *store, const struct fl_label *kept, size_t count,
			    struct fl_error *err) FL_MUST_USE;
