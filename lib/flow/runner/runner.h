/* Where tasks are done: on this machine, on a virtual clock, or at sites.
 *
 * The coordinator decides everything, and after a restart submits again whatever the state does
 * not show as finished. A runner sees to it that a model that a result names can be an input at
 * any site of the run, and be fetched, until `retain` leaves it out. */
#pragma once
#include "flow/task/task.h"

/* Each form begins with this. A call that a form has no use for is NULL, from `fetch` on. */
struct fl_runner {
	/* Start a task, or attach to it if one of that name was submitted before a restart. An
	 * input without a maker is in the coordinator's store. */
	enum fl_code (*submit)(struct fl_runner *runner, const struct fl_task *task,
			       struct fl_error *err);
	/* One result for each task, in any order. FL_NO, without a message, at `deadline` (on
	 * `now`, perhaps past or INFINITY), or as soon as `wake` is readable. The caller frees
	 * *result. */
	enum fl_code (*next)(struct fl_runner *runner, double deadline, struct fl_result *result,
			     struct fl_error *err);
	/* Abort every task whose result has not been taken. None follows. */
	void (*cancel)(struct fl_runner *runner);
	double (*now)(struct fl_runner *runner);
	/* Local trainers end with it. Sites go on with what they have. */
	void (*free)(struct fl_runner *runner);

	/* Bring a model that a site made into the coordinator's store. */
	enum fl_code (*fetch)(struct fl_runner *runner, const struct fl_task_input *model,
			      struct fl_error *err);
	/* The state has all results so far, and no task is running: forget them, and every model
	 * but these. */
	enum fl_code (*retain)(struct fl_runner *runner, const struct fl_label *models,
			       size_t count, struct fl_error *err);
	/* Append the sites as they are now, with online=yes or no, as rows for fl_register. */
	enum fl_code (*list_sites)(struct fl_runner *runner, struct fl_buffer *rows,
				   struct fl_error *err);
	/* The run is complete: tell the sites to clean up. It may be taken further later. */
	enum fl_code (*finish)(struct fl_runner *runner, struct fl_error *err);

	int wake; /* Set by the caller, or -1. It is polled, and never read. */
	bool is_virtual; /* `now` is simulated time. Otherwise it is fl_monotonic. */
	size_t width; /* How many tasks run at once. 0: all. */
};
