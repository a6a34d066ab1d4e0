/* A site's tasks, done by local runners. */
#pragma once
#include "flow/runner/runner.h"
#include "flow/site/context.h"

struct fl_site_worker {
	struct fl_site *site;
	struct fl_runner *runner; /* For tasks that need the trainer. */
	struct fl_runner *quick_runner; /* For other tasks, which do not wait for the trainer. */
	struct fl_site_run *run; /* The run whose task the trainer has, or NULL. */
	uint64_t token; /* The token of the run of the trainer's latest task. */
	struct fl_task_name task;
	uint64_t task_checksum;
};

/* Bring the work in line with the orders: abort a task that is no longer wanted, clean up after
 * runs that have ended, and begin, refuse or preempt for new tasks. */
enum fl_code fl_site_worker_review(struct fl_site_worker *worker, struct fl_error *err) FL_MUST_USE;
/* Work until the task ends, and store its result. FL_NO as for the runner's `next`. */
enum fl_code fl_site_worker_wait(struct fl_site_worker *worker, double deadline,
				 struct fl_error *err) FL_MUST_USE;
/* Whether a task of the run cannot begin, because one of its models is not in the store. */
bool fl_site_lacks_inputs(const struct fl_site *site, const struct fl_site_run *run);
