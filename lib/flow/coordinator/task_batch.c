/* Handing out tasks, and taking in their results. Nothing that a site says is trusted. */
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/name_summary.h"
#include "flow/coordinator/run.h"
#include "flow/runner/trainer.h"
#include "flow/task/models.h"
#include "flow/task/report.h"

struct progress {
	struct fl_run *run;
	const struct fl_wave *wave;
	const struct fl_task **running; /* By step. */
	size_t running_count, ok_count;
	bool has_news;
	double next_record; /* On fl_monotonic. */
};

enum fl_code fl_run_check_stop(const struct fl_run *run, struct fl_error *err)
{
	if (poll(&(struct pollfd){ run->runner->wake, POLLIN }, 1, 0) <= 0)
		return FL_OK;
	return fl_fail(err, FL_ELATER, "run %s: stopped by a signal; the same command goes on",
		       run->plan->name);
}

double fl_run_latest_deadline(const struct fl_run *run)
{
	const double limit = run->plan->time_limit ? run->plan->time_limit : FL_DEFAULT_TIME_LIMIT;

	if (!fl_plan_is_remote(run->plan))
		return INFINITY; /* Every trainer here has its time limit. */
	return run->runner->now(run->runner) + FL_TRAINER_TRIES * limit + FL_DEFAULT_TIME_LIMIT;
}

double fl_run_deadline(const struct fl_run *run)
{
	const struct fl_close_options *close = &run->plan->close;

	return close->has_deadline ? run->runner->now(run->runner) + close->deadline :
				     fl_run_latest_deadline(run);
}

void fl_turn_fail(struct fl_turn *turn, const char *reason)
{
	free(turn->reason);
	turn->reason = fl_strdup(reason);
	turn->outcome = FL_REPORT_FAILED;
	turn->is_unrecorded = true;
}

void fl_stage_put_names(struct fl_buffer *text, const struct fl_stage *stage,
			enum fl_outcome outcome)
{
	struct fl_name_summary summary = { text };

	for (size_t i = 0; i < stage->count; i++)
		if (stage->turns[i].outcome == outcome)
			fl_name_summary_add(&summary, stage->turns[i].site);
	fl_name_summary_end(&summary);
}

static enum fl_code check_model(const struct fl_run *run, const struct fl_task *task,
				const struct fl_label *model, struct fl_error *err)
{
	struct fl_label found;

	if (!*model->text ||
	    (task->input_count &&
	     !fl_text_is(fl_label_extension(model), fl_label_extension(&task->inputs[0].model))))
		return fl_fail(err, FL_EDATA, "it sent no model in the run's format");
	if (!fl_plan_is_remote(run->plan) || task->audience != FL_FOR_COORDINATOR)
		return FL_OK;

	char *path = fl_store_path(&run->store, model);
	const enum fl_code code = fl_update_check(&run->store, task, path, &found, err);

	free(path);
	if (code == FL_OK && !fl_text_is(found.text, model->text))
		return fl_fail(err, FL_EDATA, "its model does not match its checksum");
	return code;
}

static enum fl_code accept_result(const struct fl_run *run, const struct fl_task *task,
				  const struct fl_result *result, struct fl_turn *turn,
				  struct fl_error *err)
{
	struct fl_buffer report = { 0 };

	if (result->ending != FL_DONE)
		return fl_fail(err, FL_EDATA, "%s", result->reason);
	if (task->action != FL_EVALUATE && task->action != FL_KEEP)
		FL_TRY(check_model(run, task, &result->model, err));
	FL_TRY(fl_report_put_received(&report, result->report ? result->report : "", err));
	free(turn->report);
	turn->report = report.data;
	turn->model = result->model;
	return FL_OK;
}

static void warn_of_failure(const struct fl_run *run, const struct fl_task *task,
			    const char *reason)
{
	char *place = fl_format("round %u: %s failed to %s", task->name.round, task->site,
				fl_action_names[task->action]);

	fl_warn_of_failure(run->observer, place, reason,
			   fl_plan_is_remote(run->plan) ? NULL : run->context.folder, task->site);
	free(place);
}

static void take_result(struct progress *progress, const struct fl_result *result)
{
	struct fl_stage *stage = progress->wave->stage;
	const size_t step = result->name.step;
	const struct fl_task *task = step <= stage->count ? progress->running[step] : NULL;
	struct fl_error why;

	if (!task || !fl_same_task(task->name, result->name))
		return;

	struct fl_turn *turn = &stage->turns[step];

	progress->running[step] = NULL;
	progress->running_count--;
	progress->has_news = turn->is_unrecorded = true;
	turn->is_silent = result->ending == FL_SILENT;
	if (accept_result(progress->run, task, result, turn, &why) == FL_OK) {
		turn->outcome = FL_REPORT_OK;
		turn->place = (uint32_t)++progress->ok_count;
		return;
	}
	fl_turn_fail(turn, why.message);
	/* In a simulation, clients drop out all the time. */
	if (!turn->is_silent || !progress->run->runner->is_virtual)
		warn_of_failure(progress->run, task, why.message);
}

/* Results are gathered for a moment, so that recording takes a tenth of the time at most. */
static enum fl_code record(struct progress *progress, struct fl_error *err)
{
	const double began = fl_monotonic();

	FL_TRY(progress->wave->record(progress->wave->context, err));
	progress->has_news = false;
	progress->next_record = began + 0.05 + 10 * (fl_monotonic() - began);
	return FL_OK;
}

/* A simulated round is recorded whole, since one that went on from its middle would differ. */
static bool has_to_record(const struct progress *progress)
{
	return progress->has_news && progress->wave->record && !progress->run->runner->is_virtual;
}

static void show(const struct progress *progress)
{
	const struct fl_run_record *record = &progress->run->record;
	const struct fl_stage *stage = progress->wave->stage;
	char text[80];

	snprintf(text, sizeof(text), "round %u of %u: %zu of %zu done", stage->round,
		 record->rounds, progress->ok_count, stage->count);
	fl_progress(progress->run->observer, text, record->done, record->rounds);
}

/* FL_NO at the deadline. */
static enum fl_code await(struct progress *progress, struct fl_error *err)
{
	struct fl_runner *runner = progress->run->runner;
	const double deadline = progress->wave->deadline;
	const double pause = runner->is_virtual	     ? deadline :
			     has_to_record(progress) ? progress->next_record :
						       fl_monotonic() + 1;
	struct fl_result result = { 0 };

	show(progress);

	enum fl_code code = runner->next(runner, fmin(pause, deadline), &result, err);

	/* Under a quorum, blaming the client would let our own disk change the model. */
	if (code == FL_OK && result.is_our_fault)
		code = fl_fail(err, FL_EIO, "%s", result.reason);
	if (code == FL_OK)
		take_result(progress, &result);
	fl_result_free(&result);
	if (code != FL_OK && code != FL_NO)
		return code;
	FL_TRY(fl_run_check_stop(progress->run, err));
	if (has_to_record(progress) && progress->running_count &&
	    fl_monotonic() >= progress->next_record)
		FL_TRY(record(progress, err));
	return code == FL_NO && runner->now(runner) >= deadline ? FL_NO : FL_OK;
}

static enum fl_code carry_out(struct progress *progress, const struct fl_agenda *agenda,
			      struct fl_error *err)
{
	struct fl_runner *runner = progress->run->runner;
	const size_t enough = progress->wave->enough ? progress->wave->enough : SIZE_MAX;
	enum fl_code code = FL_OK;

	for (size_t i = 0; i < agenda->count; i++) {
		FL_TRY(runner->submit(runner, agenda->tasks[i], err));
		progress->running[agenda->tasks[i]->name.step] = agenda->tasks[i];
		progress->running_count++;
	}
	while (code == FL_OK && progress->running_count && progress->ok_count < enough)
		code = await(progress, err);
	if (code != FL_OK && code != FL_NO)
		return code;
	runner->cancel(runner);
	return FL_OK;
}

enum fl_code fl_run_wave(struct fl_run *run, const struct fl_wave *wave,
			 const struct fl_agenda *agenda, struct fl_error *err)
{
	struct progress progress = {
		.run = run,
		.wave = wave,
		.running = fl_alloc(wave->stage->count + 1, sizeof(struct fl_task *)),
		.ok_count = fl_stage_count(wave->stage, FL_REPORT_OK),
		.next_record = fl_monotonic() + 0.05,
	};
	const enum fl_code code = carry_out(&progress, agenda, err);
	struct fl_error second;

	if (code != FL_OK && has_to_record(&progress) && record(&progress, &second) != FL_OK &&
	    second.code != code)
		fl_warn(run->observer, "%s", second.message);
	free(progress.running);
	return code;
}

enum fl_code fl_run_begin_term(struct fl_run *run, struct fl_stage *stage, struct fl_error *err)
{
	fl_run_record_next_term(&run->record);
	stage->term = run->record.term;
	stage->rounds = run->record.rounds;
	return fl_run_save(run, err);
}

enum fl_code fl_run_outside_round(struct fl_run *run, struct fl_stage *stage, struct fl_task task,
				  struct fl_error *err)
{
	struct fl_agenda agenda = { 0 };

	FL_TRY(fl_run_begin_term(run, stage, err));
	for (size_t i = 0; i < stage->count; i++)
		fl_agenda_add(&agenda, run->plan, stage, i, task);

	/* A deadline for training says nothing of how long results take to arrive. */
	const struct fl_wave wave = { stage, task.action == FL_KEEP ? fl_run_latest_deadline(run) :
								      fl_run_deadline(run) };
	const enum fl_code code = fl_run_wave(run, &wave, &agenda, err);

	for (size_t i = 0; i < stage->count; i++)
		if (stage->turns[i].outcome == FL_NO_REPORT)
			fl_turn_fail(&stage->turns[i], FL_MISSED_DEADLINE);
	fl_agenda_free(&agenda);
	return code;
}
