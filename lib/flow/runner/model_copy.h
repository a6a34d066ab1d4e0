/* The copy of a model that a trainer gets as FL_MODEL. Whatever it does to that, the store keeps a
 * good one. A job's copy serves one task after another for as long as it stays untouched. */
#pragma once
#include "flow/task/store.h"

/* A zeroed one holds no model. */
struct fl_model_copy {
	char *folder; /* It holds nothing but the copy. */
	char *path;
	struct fl_label label;
	uint64_t stamp; /* A checksum of the names, sizes and times of all that is in the folder. */
};

/* Unless it is a copy of that model already, make one in a new folder, which is named `stem` and an
 * ending. */
enum fl_code fl_model_copy_make(struct fl_model_copy *copy, const struct fl_store *store,
				const struct fl_label *label, const char *stem,
				struct fl_error *err) FL_MUST_USE;
/* Call after a task. A copy that was touched is removed, and if its bytes changed, that is
 * FL_EDATA. */
enum fl_code fl_model_copy_check(struct fl_model_copy *copy, struct fl_error *err) FL_MUST_USE;
void fl_model_copy_remove(struct fl_model_copy *copy); /* Leaves it zeroed. */
