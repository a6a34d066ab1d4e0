/* A folder of models, each named by its label. A model in it is always whole, and is durable
 * after fl_store_sync. One process uses a store at a time. */
#pragma once
#include <pthread.h>

#include "flow/task/label.h"

/* Set a finished file's time a second back. A later write then changes that time for certain, and a
 * reader need not wait for the clock's next tick to rely on it. */
void fl_backdate(const char *path);

/* The folder must exist. */
struct fl_store {
	const char *folder;
	unsigned flags; /* enum fl_output_flags */
	const struct fl_observer *observer;
	struct fl_surveys *surveys; /* NULL if it keeps none. */
};

/* The surveys of the models that came in since the store was last pruned, by their labels. Threads
 * may share them. */
struct fl_surveys {
	pthread_mutex_t lock;
	void *tree;
};

/* This takes over the survey, which may be NULL. */
void fl_store_keep_survey(const struct fl_store *store, const struct fl_label *label,
			  struct fl_survey *survey);
const struct fl_survey *fl_store_survey(const struct fl_store *store, const struct fl_label *label);
void fl_store_drop_surveys(const struct fl_store *store);

/* The path of a model in the store. The caller frees it. */
char *fl_store_path(const struct fl_store *store, const struct fl_label *label);
bool fl_store_has(const struct fl_store *store, const struct fl_label *label);
/* False unless a file of this name in a store is a model. */
bool fl_store_entry_label(struct fl_label *label, const char *name);
/* FL_EDATA if the stored model no longer has its checksums. It is then renamed to damaged-LABEL, as
 * it is when an export finds that. */
enum fl_code fl_store_check(const struct fl_store *store, const struct fl_label *label,
			    struct fl_error *err) FL_MUST_USE;
/* Remove each model that does not have its checksums. */
enum fl_code fl_store_drop_damaged(const struct fl_store *store, struct fl_error *err) FL_MUST_USE;
/* Copy in the model at `path`, which must have that label. */
enum fl_code fl_store_copy_in(const struct fl_store *store, const char *path,
			      const struct fl_label *label, struct fl_error *err) FL_MUST_USE;
/* Compute the label of the model at `path`, and copy the model in. */
enum fl_code fl_store_import(const struct fl_store *store, const char *path, struct fl_label *label,
			     struct fl_error *err) FL_MUST_USE;
/* Move in a model from the same file system, whose label is known to be right. */
enum fl_code fl_store_adopt(const struct fl_store *store, const char *path,
			    const struct fl_label *label, struct fl_error *err) FL_MUST_USE;
/* The same for a file that no trainer could reach. It is moved even if the server's spool has a
 * hard link to it, whereas fl_store_adopt copies a file with other links. */
enum fl_code fl_store_adopt_own(const struct fl_store *store, const char *path,
				const struct fl_label *label, struct fl_error *err) FL_MUST_USE;
/* Compute the label of the model at `path`, and move the model in. */
enum fl_code fl_store_import_moving(const struct fl_store *store, const char *path,
				    struct fl_label *label, struct fl_error *err) FL_MUST_USE;
/* Make the store's models durable. Call this before storing anything that names one. */
enum fl_code fl_store_sync(const struct fl_store *store, struct fl_error *err) FL_MUST_USE;
/* Put a copy at `stem` and the model's extension, as "out/last" gives out/last.npz. An old
 * folder there with files that the model lacks is kept as out/last.1, with a warning. */
enum fl_code fl_store_export(const struct fl_store *store, const struct fl_label *label,
			     const char *stem, struct fl_error *err) FL_MUST_USE;
/* Remove every model but these, and what killed writers left. Other files stay, and so do the
 * parts of one of these that is still on its way in. */
enum fl_code fl_store_prune(const struct fl_store *store, const struct fl_label *kept, size_t count,
			    struct fl_error *err) FL_MUST_USE;

/* Whether the model has 4 MiB or more. For a smaller one, neither a connection of its own nor
 * skipping its sync saves time. */
bool fl_is_large_model(const char *path);
