/* A run that trains: its first model, its rounds, and what it leaves behind. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "flow/coordinator/run.h"
#include "flow/task/report.h"
#include "select/timing.h"

#define EXPORT_INTERVAL 10.0 /* Seconds, so that quick rounds do not each copy the model. */

char *fl_run_moments(const struct fl_run *run, uint32_t round)
{
	/* Two files take turns: the one that the state relies on is never written. */
	return fl_format("%s/moments-%s.safetensors", run->store.folder,
			 round % 2 ? "odd" : "even");
}

void fl_run_update_best(struct fl_run *run, double metric)
{
	struct fl_run_record *record = &run->record;
	const double gain =
		(metric - record->best_metric) * (run->plan->best == FL_BEST_MIN ? -1 : 1);

	if (!run->plan->best || isnan(metric) || (*record->best.label.text && gain <= 0))
		return;
	record->best = record->model;
	record->best_metric = metric;
	record->best_round = record->done;
}

static enum fl_code export_as(struct fl_run *run, const struct fl_recorded_model *recorded,
			      const char *name, struct fl_error *err)
{
	const struct fl_task_input model = fl_recorded_input(recorded);

	if (!*recorded->label.text)
		return FL_OK;
	if (model.maker && run->runner->fetch && !fl_store_has(&run->store, &recorded->label))
		FL_TRY(run->runner->fetch(run->runner, &model, err));

	char *stem = fl_format("%s/%s", run->plan->out, name);
	const enum fl_code code = fl_store_export(&run->store, &recorded->label, stem, err);

	free(stem);
	return code;
}

static enum fl_code export_results(struct fl_run *run, struct fl_error *err)
{
	if (!run->plan->out || !run->record.done)
		return FL_OK;
	run->exported = fl_monotonic();
	FL_TRY(export_as(run, &run->record.best, "best", err));
	return export_as(run, &run->record.model, "last", err);
}

static enum fl_code save_checkpoint(struct fl_run *run, struct fl_error *err)
{
	if (!run->plan->save_every || run->record.done % run->plan->save_every)
		return FL_OK;

	char *name = fl_format("rounds/%u", run->record.done);
	const enum fl_code code = export_as(run, &run->record.model, name, err);

	free(name);
	return code;
}

/* A sealed model can be read only by those who are there when it is made. */
static enum fl_code await_cohort(struct fl_run *run, struct fl_error *err)
{
	struct fl_select_options select = run->plan->select;
	struct fl_round cohort;

	select.is_dry_run = true;

	const enum fl_code code = fl_run_select(run, select, &cohort, err);

	fl_round_free(&cohort);
	return code;
}

static enum fl_code take_starters_model(struct fl_run *run, struct fl_error *err)
{
	const struct fl_task task = { .action = FL_OFFER, .audience = FL_FOR_ALL };
	const char *start = run->plan->start;
	const struct fl_names starter = { &start, 1 };
	struct fl_stage stage = { 0 };

	FL_TRY(fl_run_await_sites(run, &starter, INFINITY, err));
	FL_TRY(await_cohort(run, err));
	fl_stage_cast(&stage, &starter);

	enum fl_code code = fl_run_outside_round(run, &stage, task, err);

	if (code == FL_OK && stage.turns[0].outcome != FL_REPORT_OK)
		code = fl_fail(err, FL_ELATER, "--start: %s gave no model: %s", start,
			       stage.turns[0].reason);
	if (code == FL_OK)
		code = fl_store_sync(&run->store, err);
	if (code == FL_OK) {
		fl_record_model(&run->record.model,
				&(struct fl_task_input){ stage.turns[0].model, start });
		code = fl_run_save(run, err);
	}
	fl_stage_free(&stage);
	return code;
}

/* As after a trainer that saved over its input. Only a copy with the right checksum is taken. */
static bool restore_from_last(const struct fl_run *run, const struct fl_label *model)
{
	char *last = fl_format("%s/last%s", run->context.folder, fl_label_extension(model));
	struct fl_error ignored;
	const bool is_restored = fl_store_copy_in(&run->store, last, model, &ignored) == FL_OK;

	free(last);
	return is_restored;
}

/* Whoever is to reduce or export the model must have it. */
static enum fl_code find_model(struct fl_run *run, struct fl_error *err)
{
	if (!*run->record.model.label.text)
		FL_TRY(take_starters_model(run, err));

	const struct fl_task_input model = fl_recorded_input(&run->record.model);

	if (fl_store_has(&run->store, &model.model))
		return fl_store_check(&run->store, &model.model, err);
	if (restore_from_last(run, &model.model))
		return FL_OK;
	if (model.maker && run->runner->fetch)
		return run->plan->out ? run->runner->fetch(run->runner, &model, err) : FL_OK;
	return fl_fail(
		err, FL_ENOINPUT,
		"%s: the model of run %s after round %u is not here; give the --out that it had",
		run->context.folder, run->plan->name, run->record.done);
}

static enum fl_code play_rounds(struct fl_run *run, struct fl_error *err)
{
	while (run->record.done < run->plan->rounds) {
		FL_TRY(fl_run_round(run, err));
		FL_TRY(save_checkpoint(run, err));
		FL_TRY(fl_run_save(run, err));
		FL_TRY(fl_run_prune(run, err));
		if (fl_monotonic() - run->exported > EXPORT_INTERVAL)
			FL_TRY(export_results(run, err));
	}
	return FL_OK;
}

/* Those who finished the last round. */
static enum fl_code cast_scorers(struct fl_run *run, struct fl_stage *stage, struct fl_error *err)
{
	const struct fl_round_row *row =
		fl_run_round_find(&run->state->tables, run->plan->name, run->record.done);
	struct fl_names sites = { 0 };
	struct fl_round round;

	FL_TRY(fl_round_load(&round, run->state, row ? row->number : 0, err));
	for (size_t i = 0; i < round.count; i++)
		if (round.members[i].outcome == FL_REPORT_OK)
			fl_names_add(&sites, round.members[i].id);
	fl_stage_cast(stage, &sites);
	free(sites.items);
	fl_round_free(&round);
	return FL_OK;
}

/* As a round's metric is: weighted by samples if all give some. NaN without any. */
static double mean_metric(const struct fl_stage *stage)
{
	double sum = 0, count = 0, weighted_sum = 0, samples = 0;

	for (const struct fl_turn *turn = stage->turns; turn < stage->turns + stage->count;
	     turn++) {
		const double metric = fl_report_figure(turn->report, "metric");

		if (isnan(metric))
			continue;
		sum += metric;
		count++;
		weighted_sum += metric * fl_report_figure(turn->report, "samples");
		samples += fl_report_figure(turn->report, "samples");
	}
	return samples > 0 ? weighted_sum / samples : count ? sum / count : NAN;
}

static enum fl_code score_last(struct fl_run *run, struct fl_error *err)
{
	const struct fl_task_input last = fl_recorded_input(&run->record.model);
	const struct fl_task task = { .action = FL_EVALUATE, .inputs = &last, .input_count = 1 };
	struct fl_stage stage = { .round = run->record.done };
	enum fl_code code = cast_scorers(run, &stage, err);

	if (code == FL_OK)
		code = fl_run_outside_round(run, &stage, task, err);
	if (code == FL_OK) {
		fl_run_update_best(run, mean_metric(&stage));
		run->record.scored = run->record.done;
		code = fl_run_save(run, err);
	}
	if (code == FL_OK && !*run->record.best.label.text)
		fl_warn(run->observer, "--best: no report had a metric, so there is no best model");
	fl_stage_free(&stage);
	return code;
}

/* So it is with a lower --rounds than before. That round's updates must stay. */
static bool has_open_round(const struct fl_run *run)
{
	return fl_run_round_find(&run->state->tables, run->plan->name, run->record.done + 1);
}

static enum fl_code end_at_sites(struct fl_run *run, struct fl_error *err)
{
	return has_open_round(run) ? FL_OK : run->runner->finish(run->runner, err);
}

/* A site that is away does not hold up the end. */
static enum fl_code deliver(struct fl_run *run, struct fl_error *err)
{
	const struct fl_task_input models[] = { fl_recorded_input(&run->record.model),
						fl_recorded_input(&run->record.best) };
	const struct fl_task task = { .action = FL_KEEP,
				      .inputs = models,
				      .input_count = *models[1].model.text ? 2 : 1 };
	struct fl_stage stage = { .round = run->record.done };
	struct fl_buffer ids = { 0 };
	struct fl_names everyone = { 0 };
	enum fl_code code = fl_run_list_sites(run, &ids, err);

	fl_names_split(&everyone, &ids);
	fl_stage_cast(&stage, run->plan->results_to.count ? &run->plan->results_to : &everyone);
	if (code == FL_OK)
		code = fl_run_outside_round(run, &stage, task, err);
	if (code == FL_OK)
		code = end_at_sites(run, err);
	if (code == FL_OK && fl_stage_count(&stage, FL_REPORT_OK) == stage.count)
		run->record.delivered = run->record.done;
	fl_stage_free(&stage);
	free(everyone.items);
	fl_buffer_free(&ids);
	return code;
}

static enum fl_code conclude(struct fl_run *run, struct fl_error *err)
{
	struct fl_run_record *record = &run->record;

	if (run->plan->best && record->scored < record->done)
		FL_TRY(score_last(run, err));
	FL_TRY(export_results(run, err));
	if (record->done > run->plan->rounds)
		fl_warn(run->observer, "run %s: it has completed %u rounds already",
			run->plan->name, record->done);
	if (!has_open_round(run))
		FL_TRY(fl_run_prune(run, err));
	if (!run->runner->finish)
		return FL_OK;
	if (record->delivered == record->done) /* Connecting has opened the run again. */
		return end_at_sites(run, err);
	/* The sites are about to clean up, so a run that goes further starts from our copies. */
	if (run->plan->out)
		*record->model.maker = *record->best.maker = '\0';
	FL_TRY(deliver(run, err));
	return fl_run_save(run, err);
}

enum fl_code fl_run_training(struct fl_run *run, struct fl_error *err)
{
	struct fl_error second;

	FL_TRY(find_model(run, err));

	const enum fl_code code = play_rounds(run, err);

	if (code == FL_OK)
		return conclude(run, err);
	if (code == FL_ELATER && export_results(run, &second) != FL_OK)
		fl_warn(run->observer, "%s", second.message);
	return code;
}
