/* The results of a simulated round's finished tasks, in a file beside their models. The state
 * records a simulated round only when it is complete, so without this file a run that was stopped
 * would train them again. */
#pragma once
#include "flow/task/task.h"

struct fl_finished_tasks {
	const struct fl_store *store;
	char *path;
	int fd; /* -1 until the first result is added. */
	struct fl_finished_result *results; /* Those from before this start, sorted by task. */
	size_t count, capacity;
};

/* Read what earlier starts left. Close it, on failure too. */
enum fl_code fl_finished_open(struct fl_finished_tasks *finished, const struct fl_store *store,
			      struct fl_error *err) FL_MUST_USE;
void fl_finished_close(struct fl_finished_tasks *finished);
/* Move the result of the very same task to *result. False if there is none. */
bool fl_finished_take(struct fl_finished_tasks *finished, const struct fl_task *task,
		      struct fl_result *result);
/* This is not synced: a result that is lost is only made again. */
enum fl_code fl_finished_add(struct fl_finished_tasks *finished, const struct fl_task *task,
			     const struct fl_result *result, struct fl_error *err) FL_MUST_USE;
/* Forget the results and remove the file, before the store is pruned. */
void fl_finished_clear(struct fl_finished_tasks *finished);
