#include "flow/site/work.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "flow/runner/trainer.h"

static const char *const activities[FL_ACTION_COUNT] = {
	[FL_TRAIN] = "training", [FL_EVALUATE] = "evaluating", [FL_REDUCE] = "reducing",
	[FL_OFFER] = "offering", [FL_KEEP] = "keeping",
};

static bool is_wanted(const struct fl_duty *duty, const struct fl_task *task)
{
	return task && !fl_orders_deed(&duty->orders, task->name) &&
	       (!duty->has_ended || task->action == FL_KEEP);
}

static bool has_inputs(const struct fl_site *site, const struct fl_task *task)
{
	for (size_t i = 0; i < task->input_count; i++)
		if (!fl_store_has(&site->folder.store, &task->inputs[i].model))
			return false;
	return true;
}

static const struct fl_task *first_ready(const struct fl_site *site, const struct fl_duty *duty)
{
	for (size_t i = 0; i < duty->orders.task_count; i++)
		if (is_wanted(duty, duty->orders.tasks[i]) &&
		    has_inputs(site, duty->orders.tasks[i]))
			return duty->orders.tasks[i];
	return NULL;
}

static enum fl_code say(struct fl_site *site, const struct fl_duty *duty, struct fl_site_word word,
			struct fl_error *err)
{
	const struct fl_mail_item run = fl_duty_item(duty, NULL);

	return fl_site_say(site, &run, word, err);
}

/* It takes over the result. */
static enum fl_code record(struct fl_site *site, struct fl_duty *duty, struct fl_result result,
			   struct fl_error *err)
{
	const struct fl_task *task = fl_orders_task(&duty->orders, result.name);

	if (result.reason) {
		char *place = fl_format("%s: round %u", duty->orders.run, result.name.round);

		fl_warn_of_failure(site->options->observer, place, result.reason, site->home,
				   task->site);
		free(place);
	}
	fl_orders_add_deed(&duty->orders, (struct fl_deed){ result, task->audience });
	return fl_duty_save(&site->folder, duty, err);
}

static enum fl_code give_up(struct fl_site *site, struct fl_duty *duty, struct fl_task_name name,
			    const char *why, const struct fl_duty *other, struct fl_error *err)
{
	struct fl_result result = { name };

	fl_result_fail(&result, FL_FAILED, "%s the run %s", why, other->orders.run);
	return record(site, duty, result, err);
}

static void abort_task(struct fl_workbench *bench)
{
	bench->runner->cancel(bench->runner);
	bench->duty = NULL;
}

static enum fl_code announce(struct fl_site *site, const struct fl_duty *duty,
			     const struct fl_task *task, struct fl_error *err)
{
	const struct fl_site_word word = { activities[task->action], .round = task->name.round };

	return say(site, duty, word, err);
}

static enum fl_code conclude(struct fl_site *site, struct fl_duty *duty, struct fl_result result,
			     struct fl_error *err)
{
	FL_TRY(record(site, duty, result, err));
	return say(site, duty, (struct fl_site_word){ "waiting", result.reason }, err);
}

static enum fl_code begin(struct fl_workbench *bench, struct fl_duty *duty,
			  const struct fl_task *task, struct fl_error *err)
{
	FL_TRY(bench->runner->submit(bench->runner, task, err));
	bench->duty = duty;
	bench->token = duty->orders.token;
	bench->task = task->name;
	return announce(bench->site, duty, task, err);
}

static enum fl_code do_at_once(struct fl_workbench *bench, struct fl_duty *duty,
			       const struct fl_task *task, struct fl_error *err)
{
	struct fl_result result;

	FL_TRY(announce(bench->site, duty, task, err));
	FL_TRY(bench->aside->submit(bench->aside, task, err));
	FL_TRY(bench->aside->next(bench->aside, INFINITY, &result, err));
	return conclude(bench->site, duty, result, err);
}

/* A run's own tasks wait their turn. */
static enum fl_code take_on(struct fl_workbench *bench, struct fl_duty *duty, struct fl_error *err)
{
	struct fl_site *site = bench->site;
	const struct fl_task *task;

	while (bench->duty != duty && (task = first_ready(site, duty))) {
		struct fl_duty *holder = bench->duty;

		if (task->action != FL_TRAIN && task->action != FL_EVALUATE) {
			FL_TRY(do_at_once(bench, duty, task, err));
		} else if (!holder) {
			FL_TRY(begin(bench, duty, task, err));
		} else if (site->options->preempts && duty->letter > holder->letter) {
			abort_task(bench);
			FL_TRY(give_up(site, holder, bench->task, "preempted by", duty, err));
		} else {
			FL_TRY(give_up(site, duty, task->name, "busy with", holder, err));
		}
	}
	return FL_OK;
}

static enum fl_code clean_up(struct fl_site *site, struct fl_duty *duty, struct fl_error *err)
{
	fl_duty_clear(duty);
	FL_TRY(fl_duty_save(&site->folder, duty, err));
	FL_TRY(fl_site_folder_prune(&site->folder, err));
	return say(site, duty, (struct fl_site_word){ "finished", .is_done = true }, err);
}

enum fl_code fl_workbench_review(struct fl_workbench *bench, struct fl_error *err)
{
	struct fl_duty *duty = bench->duty;

	if (duty && (duty->orders.token != bench->token ||
		     !is_wanted(duty, fl_orders_task(&duty->orders, bench->task)))) {
		abort_task(bench);
		FL_TRY(say(bench->site, duty, (struct fl_site_word){ "waiting" }, err));
	}
	STAILQ_FOREACH(duty, &bench->site->folder.duties, all) {
		FL_TRY(take_on(bench, duty, err));
		if (duty->has_ended && (duty->orders.task_count || duty->orders.deed_count))
			FL_TRY(clean_up(bench->site, duty, err));
	}
	return FL_OK;
}

enum fl_code fl_workbench_work(struct fl_workbench *bench, double deadline, struct fl_error *err)
{
	struct fl_duty *duty = bench->duty;
	struct fl_result result;

	FL_TRY(bench->runner->next(bench->runner, deadline, &result, err));
	bench->duty = NULL;
	return conclude(bench->site, duty, result, err);
}
