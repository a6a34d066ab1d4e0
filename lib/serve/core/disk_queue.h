/* Small changes to the disk. A worker makes them one at a time and in order, so that the disk
 * passes through the same states as memory did. A failure is logged. */
#pragma once
#include "serve/core/server.h"

struct fl_disk_job;
typedef enum fl_code fl_disk_work(const struct fl_disk_job *job, struct fl_error *err);
typedef void fl_disk_done(void *context, const struct fl_error *failure); /* NULL: success. */

/* The caller may leave any of its fields NULL. */
struct fl_disk_job {
	fl_disk_work *work; /* Runs on a worker. */
	char *path, *text; /* For `work`. The queue frees them. */
	struct fl_forget_request *request; /* Answered when the job has ended. */
	fl_disk_done *done; /* Then called on the loop, unless `context` is NULL. */
	void *context;

	/* The queue's own. */
	struct fl_disk_queue *queue;
	struct fl_job job;
	bool is_chained, is_skipped;
	struct fl_error error;
	STAILQ_ENTRY(fl_disk_job) all;
};

struct fl_disk_queue {
	struct fl_server *server;
	STAILQ_HEAD(, fl_disk_job) jobs; /* The first is under way. */
	uint64_t failures;
	/* A job that is added while this is set is skipped unless the one before it succeeded. */
	bool is_chaining;
};

void fl_disk_queue_init(struct fl_disk_queue *queue, struct fl_server *server);
void fl_disk_queue_add(struct fl_disk_queue *queue, const struct fl_disk_job *job);
/* Add a job that removes `path`, and frees it. `request` may be NULL. */
void fl_disk_queue_remove(struct fl_disk_queue *queue, char *path,
			  struct fl_forget_request *request);
/* The jobs with this context still run, but do not call `done`. */
void fl_disk_queue_detach(struct fl_disk_queue *queue, const void *context);

/* Replace the file `path` with one that holds `text`. */
fl_disk_work fl_disk_write;
/* Remove the file or folder `path`. This is synced only if a request waits for it. */
fl_disk_work fl_disk_remove;
