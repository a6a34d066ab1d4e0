#include "flow/site/work.h"

#include <math.h>

#include "flow/site/consent.h"
#include "flow/site/screen.h"
#include "flow/site/secure.h"
#include "flow/site/send.h"

static const char *const activities[FL_ACTION_COUNT] = {
	[FL_TRAIN] = "training", [FL_EVALUATE] = "evaluating", [FL_REDUCE] = "reducing",
	[FL_OFFER] = "offering", [FL_KEEP] = "keeping",
};

static bool is_wanted(const struct fl_site_run *run, const struct fl_task *task)
{
	return task && !fl_orders_finished(&run->orders, task->name) &&
	       (!run->has_ended || task->action == FL_KEEP);
}

static bool has_inputs(const struct fl_site *site, const struct fl_task *task)
{
	for (size_t i = 0; i < task->input_count; i++)
		if (!fl_store_has(&site->folder.store, &task->inputs[i].model))
			return false;
	return true;
}

static const struct fl_task *first_ready(const struct fl_site *site, const struct fl_site_run *run)
{
	for (size_t i = 0; i < run->orders.task_count; i++)
		if (is_wanted(run, run->orders.tasks[i]) && has_inputs(site, run->orders.tasks[i]))
			return run->orders.tasks[i];
	return NULL;
}

bool fl_site_lacks_inputs(const struct fl_site *site, const struct fl_site_run *run)
{
	for (size_t i = 0; i < run->orders.task_count; i++)
		if (is_wanted(run, run->orders.tasks[i]) && !has_inputs(site, run->orders.tasks[i]))
			return true;
	return false;
}

static enum fl_code send_word(struct fl_site *site, const struct fl_site_run *run,
			      struct fl_site_word word, struct fl_error *err)
{
	const struct fl_mail_item about = fl_site_run_item(run, NULL);

	return fl_site_send_word(site, &about, word, err);
}

static enum fl_code fail_for_other_run(struct fl_site *site, struct fl_site_run *run,
				       struct fl_task_name name, const char *why,
				       const struct fl_site_run *other, struct fl_error *err)
{
	struct fl_result result = { name };

	fl_result_fail(&result, FL_FAILED, "%s the run %s", why, other->orders.run);
	return fl_site_record_result(site, run, result, err);
}

static void abort_task(struct fl_site_worker *worker)
{
	worker->runner->cancel(worker->runner, &worker->task);
	worker->run = NULL;
}

/* With --approve, a failure's reason leaves only in the result, once that is approved. */
static enum fl_code conclude(struct fl_site *site, struct fl_site_run *run, struct fl_result result,
			     struct fl_error *err)
{
	const char *error =
		result.reason && site->options->approve ? "a task failed" : result.reason;

	FL_TRY(fl_site_record_result(site, run, result, err));
	return send_word(site, run, (struct fl_site_word){ "waiting", error }, err);
}

static enum fl_code begin(struct fl_site_worker *worker, struct fl_site_run *run,
			  const struct fl_task *task, struct fl_error *err)
{
	FL_TRY(worker->runner->submit(worker->runner, task, err));
	worker->run = run;
	worker->token = run->orders.token;
	worker->task = task->name;
	worker->task_checksum = fl_task_checksum(task);
	return send_word(
		worker->site, run,
		(struct fl_site_word){ activities[task->action], .round = task->name.round }, err);
}

static enum fl_code do_at_once(struct fl_site_worker *worker, struct fl_site_run *run,
			       const struct fl_task *task, struct fl_error *err)
{
	const struct fl_site_word word = { activities[task->action], .round = task->name.round };
	struct fl_result result;

	FL_TRY(send_word(worker->site, run, word, err));
	FL_TRY(worker->quick_runner->submit(worker->quick_runner, task, err));
	FL_TRY(worker->quick_runner->next(worker->quick_runner, INFINITY, &result, err));
	return conclude(worker->site, run, result, err);
}

/* Start the run's ready tasks. They wait for a trainer that is busy with this same run, or under
 * --queue with any. A task that was stored before the site started has yet to be approved. */
static enum fl_code start_tasks(struct fl_site_worker *worker, struct fl_site_run *run,
				struct fl_error *err)
{
	struct fl_site *site = worker->site;
	const struct fl_task *task;

	while (worker->run != run && (task = first_ready(site, run))) {
		struct fl_site_run *holder = worker->run;
		struct fl_result result = { task->name };

		if (holder && site->options->queues && fl_task_needs_trainer(task))
			break;

		const enum fl_code approval = fl_approve_task(site, run, task, err);

		if (approval == FL_EDENIED)
			fl_result_refuse(&result, err);
		else
			FL_TRY(approval);
		if (result.is_refused || fl_site_screen_task(site, run, task, &result)) {
			FL_TRY(conclude(site, run, result, err));
		} else if (!fl_task_needs_trainer(task)) {
			FL_TRY(do_at_once(worker, run, task, err));
		} else if (!holder) {
			FL_TRY(begin(worker, run, task, err));
		} else if (site->options->preempts && run->letter > holder->letter) {
			abort_task(worker);
			FL_TRY(fail_for_other_run(site, holder, worker->task, "preempted by", run,
						  err));
		} else {
			FL_TRY(fail_for_other_run(site, run, task->name, "busy with", holder, err));
		}
	}
	return FL_OK;
}

static enum fl_code clean_up(struct fl_site *site, struct fl_site_run *run, struct fl_error *err)
{
	if (run->orders.is_secure)
		FL_TRY(fl_site_erase_secrets(site, run, err));
	fl_site_run_clear(run);
	FL_TRY(fl_site_run_save(&site->folder, run, err));
	FL_TRY(fl_site_folder_prune(&site->folder, err));
	return send_word(site, run, (struct fl_site_word){ "finished", .is_done = true }, err);
}

/* Whether the trainer works on a task that its run's orders no longer list. */
static bool is_outdated(const struct fl_site_worker *worker)
{
	const struct fl_site_run *run = worker->run;
	const struct fl_task *task = run ? fl_orders_task(&run->orders, worker->task) : NULL;

	return run && (run->orders.token != worker->token || !is_wanted(run, task) ||
		       fl_task_checksum(task) != worker->task_checksum);
}

enum fl_code fl_site_worker_review(struct fl_site_worker *worker, struct fl_error *err)
{
	struct fl_site_run *run = worker->run;

	if (is_outdated(worker)) {
		abort_task(worker);
		FL_TRY(send_word(worker->site, run, (struct fl_site_word){ "waiting" }, err));
	}
	STAILQ_FOREACH(run, &worker->site->folder.runs, all) {
		FL_TRY(start_tasks(worker, run, err));
		/* A resident trainer ends with the last run that it worked for. */
		if ((run->has_ended || run->follower.replica.stage >= FL_REPLICA_FINISHED) &&
		    !worker->run && run->orders.token == worker->token)
			worker->runner->close_idle(worker->runner);
		if (run->has_ended && (run->orders.task_count || run->orders.finished_count ||
				       run->orders.is_secure || run->orders.handout))
			FL_TRY(clean_up(worker->site, run, err));
	}
	return FL_OK;
}

enum fl_code fl_site_worker_wait(struct fl_site_worker *worker, double deadline,
				 struct fl_error *err)
{
	struct fl_site_run *run = worker->run;
	struct fl_result result;

	/* The link may have broken between new orders and their review. */
	if (is_outdated(worker))
		abort_task(worker);
	FL_TRY(worker->runner->next(worker->runner, deadline, &result, err));
	worker->run = NULL;

	const bool prunes = fl_site_screen_result(
		worker->site, fl_orders_task(&run->orders, result.name), &result);

	FL_TRY(conclude(worker->site, run, result, err));
	return prunes ? fl_site_folder_prune(&worker->site->folder, err) : FL_OK;
}
