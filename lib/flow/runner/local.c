#include "flow/runner/local.h"

#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "audit/history.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/memory.h"
#include "base/text.h"
#include "flow/runner/model_copy.h"
#include "flow/runner/trainer.h"
#include "flow/task/models.h"

#define SPARE_DESCRIPTORS 32

struct job {
	struct fl_trainer *trainer; /* The job is free if that has no attempt. */
	struct fl_model_copy model;
	bool has_ended; /* Its attempt is over, and waits to be concluded. */
	bool is_cancelled; /* Its attempt is to give no result. */
};

struct local {
	struct fl_runner runner;
	struct fl_local_options options;
	struct fl_store store;
	struct fl_task **queue; /* The tasks from `first` to `end` wait for a free job. */
	size_t first, end, capacity;
	struct job *jobs;
	struct pollfd *polled; /* FL_TRAINER_POLLED for each job, and then `wake`. */
	uint64_t doubted_run; /* The token of the last run that was warned of a report in doubt. */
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
		if (job->trainer->attempt && !job->is_cancelled &&
		    fl_task_matches(job->trainer->attempt->task, name)) {
			job->is_cancelled = true;
			if (!job->has_ended)
				job->trainer->kind->abort(job->trainer);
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

static enum fl_code export_to(const char *folder, const struct local *local,
			      const struct fl_task *task, struct fl_error *err)
{
	enum fl_code code = FL_OK;

	for (size_t i = task->input_count; i-- > 0 && code == FL_OK;) {
		char *stem = fl_format("%s/%s", folder, i ? "best" : "last");

		code = fl_store_export(&local->store, &task->inputs[i].model, stem, err);
		free(stem);
	}
	return code;
}

static enum fl_code export_results(const struct local *local, const struct fl_task *task,
				   struct fl_error *err)
{
	char *own = fl_format(FL_SITE_RUN_FOLDER, local->options.folder, task->run);
	char *best = fl_format("%s/best%s", own, fl_label_extension(&task->inputs[0].model));
	/* Without a best model, one that is there is from an earlier run of this name. */
	enum fl_code code = task->input_count > 1 ? FL_OK : fl_remove_tree(best, err);

	if (code == FL_OK)
		code = export_to(own, local, task, err);
	free(best);
	free(own);
	return code == FL_OK ? export_to(local->options.folder, local, task, err) : code;
}

/* Do a task that needs no trainer, and free it. */
static void do_here(struct local *local, struct fl_task *task, struct fl_result *result)
{
	const struct fl_task_reduction reduction = { &local->store, task,
						     .observer = local->options.observer,
						     .skips_bad = local->options.is_site };
	struct fl_error why;
	enum fl_code code;

	*result = (struct fl_result){ task->name };
	if (task->action == FL_REDUCE)
		code = fl_reduce_updates(&reduction, &result->model, &why);
	else if (task->action == FL_OFFER)
		code = offer(local, task, &result->model, &why);
	else
		code = export_results(local, task, &why);
	if (code != FL_OK)
		fl_result_fail_here(result, &why);
	fl_task_free(task);
}

static enum fl_code start_attempt(struct local *local, struct job *job, struct fl_error *err)
{
	struct fl_attempt *attempt = job->trainer->attempt;

	FL_TRY(fl_model_copy_make(&job->model, &local->store, &attempt->task->inputs[0].model,
				  attempt->folder, err));
	attempt->model = job->model.path;
	FL_TRY(fl_attempt_prepare(attempt, err));
	return fl_trainer_start(job->trainer, err);
}

/* Give a task to a free job. An attempt that cannot start has ended. */
static void begin(struct local *local, struct job *job, struct fl_task *task, unsigned tries)
{
	struct fl_error why;

	job->trainer->attempt = fl_attempt_new(&local->options, task, tries);
	job->is_cancelled = false;
	job->has_ended = start_attempt(local, job, &why) != FL_OK;
	if (job->has_ended)
		job->trainer->attempt->failure = why;
}

static bool has_trainer_task(const struct local *local)
{
	return local->first < local->end && fl_task_needs_trainer(local->queue[local->first]);
}

/* Only a run's first report in doubt gets a warning, as the others are likely the same. */
static void finish(struct local *local, struct fl_attempt *attempt, struct fl_result *result)
{
	fl_attempt_finish(attempt, result);
	result->is_in_doubt &= local->doubted_run != attempt->task->token;
	if (result->is_in_doubt) {
		local->doubted_run = attempt->task->token;
		fl_attempt_warn_of_doubt(attempt);
	}
}

/* Free the job of its attempt, which has ended. True if that gives a result. */
static bool conclude(struct local *local, struct job *job, struct fl_result *result)
{
	struct fl_attempt *attempt = job->trainer->attempt;
	const bool tries_again = attempt->was_killed && attempt->tries + 1 < FL_TRAINER_TRIES;
	const bool gives_result = !job->is_cancelled && !tries_again;
	struct fl_error why;

	job->trainer->attempt = NULL;
	job->has_ended = false;
	if (fl_model_copy_check(&job->model, &why) != FL_OK && !tries_again)
		attempt->failure = why;
	if (!job->is_cancelled && tries_again) {
		fl_warn(local->options.observer, "round %u: %s: %s; trying again",
			attempt->task->name.round, attempt->task->site, attempt->failure.message);
		begin(local, job, fl_task_copy(attempt->task), attempt->tries + 1);
	} else if (!has_trainer_task(local)) {
		fl_model_copy_remove(&job->model);
	} else if (job->trainer->child.keeper) {
		/* A resident trainer works on its next task while its last one is checked. */
		begin(local, job, local->queue[local->first++], 0);
	}
	if (gives_result)
		finish(local, attempt, result);
	fl_attempt_free(attempt);
	return gives_result;
}

/* Conclude the attempts that have ended, and give queued tasks to free jobs. True as soon as that
 * gives a result. */
static bool take_result(struct local *local, struct fl_result *result)
{
	for (struct job *job = local->jobs; job < local->jobs + local->runner.width; job++)
		while (job->has_ended || (!job->trainer->attempt && local->first < local->end)) {
			if (job->has_ended) {
				if (conclude(local, job, result))
					return true;
			} else if (has_trainer_task(local)) {
				begin(local, job, local->queue[local->first++], 0);
			} else {
				do_here(local, local->queue[local->first++], result);
				return true;
			}
		}
	return false;
}

/* Wait for something to happen, and have the trainers act on it. False at the deadline, or if
 * `wake` is readable. */
static bool watch(struct local *local, int wake, double deadline)
{
	const size_t count = local->runner.width;
	struct pollfd *last = &local->polled[FL_TRAINER_POLLED * count];
	double until = deadline;

	for (size_t i = 0; i < count; i++) {
		fl_trainer_watch(local->jobs[i].trainer, &local->polled[FL_TRAINER_POLLED * i]);
		until = fmin(until, local->jobs[i].trainer->wake_at);
	}
	*last = (struct pollfd){ wake, POLLIN };
	poll(local->polled, FL_TRAINER_POLLED * count + 1, fl_milliseconds_until(until));
	for (size_t i = 0; i < count; i++)
		local->jobs[i].has_ended |= fl_trainer_advance(
			local->jobs[i].trainer, &local->polled[FL_TRAINER_POLLED * i]);
	return !last->revents && fl_monotonic() < deadline;
}

static enum fl_code next(struct fl_runner *runner, double deadline, struct fl_result *result,
			 struct fl_error *err)
{
	struct local *local = (struct local *)runner;

	for (bool goes_on = true; !take_result(local, result);
	     goes_on = watch(local, runner->wake, deadline))
		if (!goes_on)
			return FL_NO;
	return FL_OK;
}

static double now(struct fl_runner *runner)
{
	return fl_monotonic();
}

/* A trainer whose task was cancelled counts as idle. All are told first, so they end together. */
static void close_idle(struct fl_runner *runner)
{
	struct local *local = (struct local *)runner;
	struct job *const end = local->jobs + runner->width;

	for (struct job *job = local->jobs; job < end; job++)
		if (job->trainer->child.keeper && (!job->trainer->attempt || job->is_cancelled))
			job->trainer->kind->close(job->trainer);
	for (struct job *job = local->jobs; job < end; job++) {
		if (job->trainer->attempt && !job->is_cancelled)
			continue;
		while (job->trainer->child.keeper)
			watch(local, -1, INFINITY);
		if (job->trainer->attempt)
			fl_attempt_free(job->trainer->attempt);
		job->trainer->attempt = NULL;
		job->has_ended = false;
		fl_model_copy_remove(&job->model);
	}
}

static void release(struct fl_runner *runner)
{
	struct local *local = (struct local *)runner;

	cancel(runner, NULL);
	close_idle(runner);
	for (size_t i = 0; i < runner->width; i++)
		fl_trainer_free(local->jobs[i].trainer);
	free(local->queue);
	free(local->jobs);
	free(local->polled);
	free((char *)local->options.folder);
	free((char *)local->store.folder);
	free(local);
}

static enum fl_code check_descriptors(unsigned jobs, unsigned each, struct fl_error *err)
{
	const unsigned needed = each * jobs + SPARE_DESCRIPTORS;
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= needed)
		return FL_OK;
	return fl_fail(err, FL_EUSAGE, "%u trainers at once need a ulimit -n of %u, and it is %u",
		       jobs, needed, (unsigned)limit.rlim_cur);
}

static enum fl_code prepare_folders(const struct fl_local_options *options, struct fl_error *err)
{
	const char *folder = options->folder;
	char *work = fl_format("%s/.work", folder), *logs = fl_format("%s/logs", folder);
	enum fl_code code = fl_make_folders(work, false, err);

	if (code == FL_OK)
		code = fl_folder_clear(work, NULL, err);
	if (code == FL_OK)
		code = fl_make_folders(logs, false, err);
	if (options->is_site) /* It holds copies of other sites' models. */
		chmod(work, 0700);
	free(work);
	free(logs);
	return code;
}

enum fl_code fl_local_runner_new(struct fl_runner **runner, const struct fl_local_options *options,
				 struct fl_error *err)
{
	const struct fl_trainer_kind *kind =
		options->is_resident ? &fl_resident_trainer : &fl_one_shot_trainer;

	*runner = NULL;
	FL_TRY(fl_command_check(options->trainer[0], err));
	FL_TRY(check_descriptors(options->jobs, kind->descriptors, err));
	FL_TRY(prepare_folders(options, err));

	struct local *local = fl_alloc(1, sizeof(*local));

	local->runner = (struct fl_runner){ submit,	next,
					    cancel,	now,
					    release,	.close_idle = close_idle,
					    .wake = -1, .width = options->jobs };
	local->jobs = fl_alloc(options->jobs, sizeof(*local->jobs));
	local->polled =
		fl_alloc(FL_TRAINER_POLLED * (size_t)options->jobs + 1, sizeof(*local->polled));
	for (unsigned i = 0; i < options->jobs; i++)
		local->jobs[i].trainer = fl_trainer_new(kind, &local->options, i);
	/* The paths are made absolute, since a trainer may change its directory. */
	local->store =
		(struct fl_store){ realpath(options->store->folder, NULL), options->store->flags,
				   options->observer, options->store->surveys };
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
