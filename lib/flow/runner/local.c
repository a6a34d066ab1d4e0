#include "flow/runner/local.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "flow/task/models.h"

#define SPARE_DESCRIPTORS 32

struct job {
	struct fl_task *task; /* NULL in a free slot. */
	struct fl_trainer trainer;
	unsigned tries;
	bool is_cancelled;
};

struct local {
	struct fl_runner runner;
	struct fl_local_options options;
	struct fl_store store;
	struct fl_task **queue; /* The tasks from `first` to `end` wait for a free job. */
	size_t first, end, capacity;
	struct job *jobs;
	struct pollfd *polled; /* Two for each job, and then `wake`. */
	uint64_t serial;
};

static enum fl_code submit(struct fl_runner *runner, const struct fl_task *task,
			   struct fl_error *err)
{
	struct local *local = (struct local *)runner;

	if (local->first == local->end)
		local->first = local->end = 0;
	local->queue =
		fl_grow(local->queue, &local->capacity, local->end + 1, sizeof(struct fl_task *));
	local->queue[local->end++] = fl_task_copy(task);
	return FL_OK;
}

static void cancel(struct fl_runner *runner, const struct fl_task_name *name)
{
	struct local *local = (struct local *)runner;
	size_t end = local->first;

	for (struct job *job = local->jobs; job < local->jobs + runner->width; job++)
		if (job->task && !job->is_cancelled && fl_task_matches(job->task, name)) {
			job->is_cancelled = true;
			fl_child_abort(&job->trainer.child);
		}
	for (size_t i = local->first; i < local->end; i++)
		if (fl_task_matches(local->queue[i], name))
			fl_task_free(local->queue[i]);
		else
			local->queue[end++] = local->queue[i];
	local->end = end;
}

static enum fl_code offer(const struct local *local, const struct fl_task *task,
			  struct fl_label *model, struct fl_error *err)
{
	if (!local->options.own_model)
		return fl_fail(err, FL_ENOINPUT, "the site has no model of its own");

	char *path = fl_path_expand(local->options.own_model, "{id}", task->site);
	const enum fl_code code = fl_store_import(&local->store, path, model, err);

	free(path);
	return code;
}

static enum fl_code keep(const struct local *local, const struct fl_task *task,
			 struct fl_error *err)
{
	enum fl_code code = FL_OK;

	for (size_t i = task->input_count; i-- > 0 && code == FL_OK;) {
		char *stem = fl_format("%s/%s", local->options.folder, i ? "best" : "last");

		code = fl_store_export(&local->store, &task->inputs[i].model, stem, err);
		free(stem);
	}
	return code;
}

/* Begin the job's task. True if it has already ended, and then *result is filled. */
static bool begin(struct local *local, struct job *job, struct fl_result *result)
{
	const struct fl_task *task = job->task;
	const struct fl_task_reduction reduction = { &local->store, task,
						     .observer = local->options.observer };
	struct fl_error why;
	enum fl_code code;

	*result = (struct fl_result){ task->name };
	if (task->action == FL_REDUCE)
		code = fl_reduce_updates(&reduction, &result->model, &why);
	else if (task->action == FL_OFFER)
		code = offer(local, task, &result->model, &why);
	else if (task->action == FL_KEEP)
		code = keep(local, task, &why);
	else if ((code = fl_trainer_start(&job->trainer, &local->options, task, ++local->serial,
					  &why)) == FL_OK)
		return false;
	if (code != FL_OK)
		fl_result_fail_here(result, &why);
	return true;
}

static void free_job(struct job *job)
{
	fl_task_free(job->task);
	*job = (struct job){ 0 };
}

/* Give queued tasks to the free jobs. True as soon as one ends with a result. */
static bool begin_queued(struct local *local, struct fl_result *result)
{
	for (struct job *job = local->jobs; job < local->jobs + local->runner.width; job++)
		while (!job->task && local->first < local->end) {
			job->task = local->queue[local->first++];
			if (begin(local, job, result)) {
				free_job(job);
				return true;
			}
		}
	return false;
}

/* The job's trainer has ended. True if that gives a result. */
static bool conclude(struct local *local, struct job *job, struct fl_result *result)
{
	const bool is_wanted = !job->is_cancelled;
	const bool was_killed = fl_trainer_finish(&job->trainer, is_wanted ? result : NULL);

	if (is_wanted && was_killed && ++job->tries < FL_TRAINER_TRIES) {
		fl_warn(local->options.observer, "round %u: %s: %s; trying again",
			job->task->name.round, job->task->site, result->reason);
		fl_result_free(result);
		if (!begin(local, job, result))
			return false;
	}
	free_job(job);
	return is_wanted;
}

/* Wait for something to happen, and take in what trainers printed. */
static void watch(struct local *local, int wake, int milliseconds)
{
	const size_t count = local->runner.width;

	for (size_t i = 0; i < count; i++) {
		const struct job *job = &local->jobs[i];

		local->polled[2 * i] =
			(struct pollfd){ job->task ? job->trainer.child.socket : -1, POLLIN };
		local->polled[2 * i + 1] =
			(struct pollfd){ job->task ? job->trainer.output : -1, POLLIN };
	}
	local->polled[2 * count] = (struct pollfd){ wake, POLLIN };
	poll(local->polled, 2 * count + 1, milliseconds);
	for (size_t i = 0; i < count; i++)
		if (local->polled[2 * i + 1].revents)
			fl_trainer_read(&local->jobs[i].trainer);
}

static enum fl_code next(struct fl_runner *runner, double deadline, struct fl_result *result,
			 struct fl_error *err)
{
	struct local *local = (struct local *)runner;

	do {
		if (begin_queued(local, result))
			return FL_OK;
		watch(local, runner->wake, fl_milliseconds_until(deadline));
		for (size_t i = 0; i < runner->width; i++)
			if (local->polled[2 * i].revents &&
			    conclude(local, &local->jobs[i], result))
				return FL_OK;
	} while (!local->polled[2 * runner->width].revents && fl_monotonic() < deadline);
	return FL_NO;
}

static double now(struct fl_runner *runner)
{
	return fl_monotonic();
}

static void end_jobs(struct local *local)
{
	size_t busy = 0;

	cancel(&local->runner, NULL);
	for (size_t i = 0; i < local->runner.width; i++)
		busy += local->jobs[i].task != NULL;
	while (busy) {
		watch(local, -1, -1);
		for (size_t i = 0; i < local->runner.width; i++)
			if (local->polled[2 * i].revents) {
				fl_trainer_finish(&local->jobs[i].trainer, NULL);
				free_job(&local->jobs[i]);
				busy--;
			}
	}
}

static void release(struct fl_runner *runner)
{
	struct local *local = (struct local *)runner;

	end_jobs(local);
	free(local->queue);
	free(local->jobs);
	free(local->polled);
	free((char *)local->options.folder);
	free((char *)local->store.folder);
	free(local);
}

/* Each job holds three descriptors: its keeper's socket, its output and its log. */
static enum fl_code check_descriptors(unsigned jobs, struct fl_error *err)
{
	const unsigned needed = 3 * jobs + SPARE_DESCRIPTORS;
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= needed)
		return FL_OK;
	return fl_fail(err, FL_EUSAGE, "%u trainers at once need a ulimit -n of %u, and it is %u",
		       jobs, needed, (unsigned)limit.rlim_cur);
}

static enum fl_code prepare_folders(const char *folder, struct fl_error *err)
{
	char *work = fl_format("%s/.work", folder), *logs = fl_format("%s/logs", folder);
	enum fl_code code = fl_remove_tree(work, err);

	if (code == FL_OK)
		code = fl_make_folders(work, false, err);
	if (code == FL_OK)
		code = fl_make_folders(logs, false, err);
	free(work);
	free(logs);
	return code;
}

enum fl_code fl_local_runner_new(struct fl_runner **runner, const struct fl_local_options *options,
				 struct fl_error *err)
{
	*runner = NULL;
	FL_TRY(fl_command_check(options->trainer[0], err));
	FL_TRY(check_descriptors(options->jobs, err));
	FL_TRY(prepare_folders(options->folder, err));

	struct local *local = fl_alloc(1, sizeof(*local));

	local->runner = (struct fl_runner){
		submit, next, cancel, now, release, .wake = -1, .width = options->jobs
	};
	local->jobs = fl_alloc(options->jobs, sizeof(*local->jobs));
	local->polled = fl_alloc(2 * (size_t)options->jobs + 1, sizeof(*local->polled));
	/* The paths are made absolute, since a trainer may change its directory. */
	local->store =
		(struct fl_store){ realpath(options->store->folder, NULL), options->store->flags };
	local->options = *options;
	local->options.store = &local->store;
	local->options.folder = realpath(options->folder, NULL);
	if (!local->store.folder || !local->options.folder) {
		fl_error_set_errno(err, FL_EIO, "%s", options->store->folder);
		release(&local->runner);
		return fl_failure(err);
	}
	*runner = &local->runner;
	return FL_OK;
}
