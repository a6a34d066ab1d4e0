/* Checking and reducing the models of a task. */
#pragma once
#include "flow/task/task.h"
#include "reduce/reduction.h"

/* A task's recipe, whose patterns point into `text`. Free that, after a failure too. */
struct fl_task_recipe {
	struct fl_recipe recipe;
	char *text;
};

enum fl_code fl_task_recipe_load(struct fl_task_recipe *loaded, const struct fl_task *task,
				 struct fl_error *err) FL_MUST_USE;

/* Open the base as models[1], and then the update as one that must match it. Close both, after a
 * failure too. */
enum fl_code fl_open_with_base(struct fl_model *models[2], const char *path, const char *base_path,
			       const struct fl_recipe *recipe, bool may_be_pack,
			       struct fl_error *err) FL_MUST_USE;
/* Check what a trainer wrote at `path` against the task's input. It must have the tensors that the
 * recipe reduces, and they must be finite where the input's are. The message suits a result's
 * reason. `claimed` is the label that it came with, or NULL. The update may be a pack only if
 * `claimed` is a pack's. The store keeps the update's survey, and if it has that already, most of
 * the file is not read. */
enum fl_code fl_update_check(const struct fl_store *store, const struct fl_task *task,
			     const char *path, const struct fl_label *claimed,
			     struct fl_label *label, struct fl_error *err) FL_MUST_USE;

/* Under --only or --except, store a checked update without the values of its other tensors, which
 * are the client's own. Unless the task allows a partial model, the input's take their place.
 * FL_NO, with nothing stored, if the recipe has neither. A temporary file goes beside `path`. */
enum fl_code fl_update_store_shared(const struct fl_store *store, const struct fl_task *task,
				    const char *path, struct fl_label *label,
				    struct fl_error *err) FL_MUST_USE;

/* Refuse a first model that the recipe could not reduce, before anybody trains on it. */
enum fl_code fl_first_model_check(const char *path, const struct fl_recipe *recipe,
				  struct fl_error *err) FL_MUST_USE;

struct fl_task_reduction {
	const struct fl_store *store;
	const struct fl_task *task; /* Its inputs are those of an FL_REDUCE task. */
	const char *moments, *moments_out; /* As for fl_reduce_files. */
	const struct fl_observer *observer;
	struct fl_buffer *warned; /* The warnings so far, which are not repeated. May be NULL. */
	/* Nobody has checked the updates, so leave out bad ones while the quorum holds. */
	bool skips_bad;
	/* If set, it takes the place of fl_reduce_files. */
	enum fl_code (*reduce)(void *context, const struct fl_reduction *reduction,
			       struct fl_reduce_result *result, struct fl_error *err);
	void *context;
};

/* Reduce the updates into the store. After a failure, the store has only those that are intact. */
enum fl_code fl_reduce_updates(const struct fl_task_reduction *job, struct fl_label *label,
			       struct fl_error *err) FL_MUST_USE;
