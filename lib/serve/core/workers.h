/* Threads for what would hold up the loop: the disk, the state and long kernels. */
#pragma once
#include <sys/queue.h>

#include "base/error.h"
#include "serve/core/loop.h"

/* Embed a job in a larger struct, and find that with FL_OWNER. A job cannot be cancelled: keep it,
 * and all that `run` touches, until `done`. Jobs run in parallel and end in any order. */
struct fl_job {
	void (*run)(struct fl_job *job); /* On a worker. */
	void (*done)(struct fl_job *job); /* Then on the loop. It may free or resubmit the job. */
	STAILQ_ENTRY(fl_job) queue;
};

struct fl_workers;

enum fl_code fl_workers_open(struct fl_workers **out, struct event_base *loop,
			     struct fl_error *err) FL_MUST_USE;
void fl_workers_submit(struct fl_workers *workers, struct fl_job *job);
/* Once the loop has stopped: finish every job, and those that they submit. */
void fl_workers_drain(struct fl_workers *workers);
void fl_workers_close(struct fl_workers *workers); /* Drains first. Accepts NULL. */
