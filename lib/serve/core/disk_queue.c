#include "serve/core/disk_queue.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/output.h"
#include "serve/core/forget.h"

enum fl_code fl_disk_write(const struct fl_disk_job *job, struct fl_error *err)
{
	const bool sync = job->queue->server->spool.sync;

	FL_TRY(fl_spool_make_parent(job->path, sync, err));
	return fl_write_file(job->path, job->text, strlen(job->text), sync ? 0 : FL_OUTPUT_NO_SYNC,
			     err);
}

enum fl_code fl_disk_remove(const struct fl_disk_job *job, struct fl_error *err)
{
	return fl_spool_remove(job->path, job->request && job->queue->server->spool.sync, err);
}

static void run(struct fl_job *worker_job)
{
	struct fl_disk_job *job = FL_OWNER(worker_job, struct fl_disk_job, job);

	if (job->work && !job->is_skipped)
		job->error.code = job->work(job, &job->error);
}

static void finish(struct fl_job *worker_job)
{
	struct fl_disk_job *job = FL_OWNER(worker_job, struct fl_disk_job, job);
	struct fl_disk_job *next = STAILQ_NEXT(job, all);
	struct fl_disk_queue *queue = job->queue;
	const struct fl_error *failure = job->error.code ? &job->error : NULL;

	STAILQ_REMOVE_HEAD(&queue->jobs, all);
	if (next) {
		next->is_skipped = next->is_chained && (failure || job->is_skipped);
		fl_workers_submit(queue->server->workers, &next->job);
	}
	if (failure) {
		queue->failures++;
		fl_server_log(queue->server, "failed", "message", failure->message);
	}
	if (job->request)
		fl_forget_answer(job->request, failure);
	if (job->context)
		job->done(job->context, failure);
	free(job->path);
	free(job->text);
	free(job);
}

void fl_disk_queue_init(struct fl_disk_queue *queue, struct fl_server *server)
{
	*queue = (struct fl_disk_queue){ .server = server };
	STAILQ_INIT(&queue->jobs);
}

void fl_disk_queue_add(struct fl_disk_queue *queue, const struct fl_disk_job *job)
{
	struct fl_disk_job *copy = fl_alloc(1, sizeof(*copy));

	*copy = *job;
	copy->queue = queue;
	copy->job = (struct fl_job){ .run = run, .done = finish };
	copy->is_chained = queue->is_chaining;
	STAILQ_INSERT_TAIL(&queue->jobs, copy, all);
	if (copy == STAILQ_FIRST(&queue->jobs))
		fl_workers_submit(queue->server->workers, &copy->job);
}

void fl_disk_queue_remove(struct fl_disk_queue *queue, char *path,
			  struct fl_forget_request *request)
{
	fl_disk_queue_add(queue, &(struct fl_disk_job){ fl_disk_remove, path, .request = request });
}

void fl_disk_queue_detach(struct fl_disk_queue *queue, const void *context)
{
	struct fl_disk_job *job;

	STAILQ_FOREACH(job, &queue->jobs, all)
		if (job->context == context)
			job->context = NULL;
}
