#include "flow/coordinator/outputs.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "audit/history.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "flow/coordinator/best.h"
#include "flow/coordinator/checkpoint.h"
#include "flow/coordinator/cohort.h"
#include "flow/coordinator/delivery.h"
#include "flow/coordinator/redo.h"
#include "flow/coordinator/signing/entries.h"
#include "flow/coordinator/site_list.h"
#include "flow/coordinator/task_batch.h"
#include "state/clients.h"

#define EXPORT_INTERVAL 10.0 /* Seconds, so that quick rounds do not each copy the model. */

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

enum fl_code fl_run_export(struct fl_run *run, struct fl_error *err)
{
	if (!run->plan->out || !run->record.done)
		return FL_OK;
	run->exported = fl_monotonic();
	FL_TRY(export_as(run, &run->record.best, "best", err));
	return export_as(run, &run->record.model, "last", err);
}

enum fl_code fl_run_export_if_due(struct fl_run *run, struct fl_error *err)
{
	return fl_monotonic() - run->exported > EXPORT_INTERVAL ? fl_run_export(run, err) : FL_OK;
}

static enum fl_code save_checkpoint(struct fl_run *run, struct fl_error *err)
{
	if (!fl_plan_saves(run->plan, run->record.done))
		return FL_OK;

	char *name = fl_format("rounds/%u", run->record.done);
	const enum fl_code code = export_as(run, &run->record.model, name, err);

	free(name);
	FL_TRY(code);
	return fl_checkpoint_save(&run->store, run->plan->out, &run->record,
				  run->plan->recipe.optimizer && run->record.done, err);
}

/* The folder is cleared first, since an earlier try may have left other sites' updates. */
enum fl_code fl_run_keep_updates(struct fl_run *run, struct fl_error *err)
{
	const struct fl_run_view *view = &run->view;
	char *folder = fl_format(FL_KEPT_UPDATES, run->plan->out, view->round);
	enum fl_code code = fl_remove_tree(folder, err);

	for (size_t i = 0; i < view->count && code == FL_OK; i++) {
		const struct fl_task_input update = fl_turn_model(&view->turns[i]);

		if (view->turns[i].outcome != FL_REPORT_OK ||
		    (code = fl_run_fetch(run, &update, err)) != FL_OK)
			continue;

		char *stem = fl_kept_update_stem(run->plan->out, view->round, update.maker);

		code = fl_store_export(&run->store, &update.model, stem, err);
		free(stem);
	}
	free(folder);
	return code;
}

enum fl_code fl_run_save_round(struct fl_run *run, struct fl_error *err)
{
	FL_TRY(save_checkpoint(run, err));
	FL_TRY(fl_run_save(run, err));
	FL_TRY(fl_run_prune(run, err));
	return fl_run_export_if_due(run, err);
}

static enum fl_code take_starters_model(struct fl_run *run, size_t most_updates,
					struct fl_error *err)
{
	const struct fl_task task = { .action = FL_OFFER, .audience = FL_FOR_ALL };
	const char *start = run->plan->start;
	const struct fl_names starter = { &start, 1 };
	struct fl_run_view view = { 0 };

	FL_TRY(fl_run_await_sites(run, &starter, INFINITY, err));
	/* The first cohort must be there before a site offers its model, because in a private run
	 * the model is sealed only to the sites that are known at that moment. */
	FL_TRY(fl_run_await_cohort(run, run->plan->select, most_updates, err));
	fl_run_view_set_sites(&view, &starter);

	enum fl_code code = fl_run_outside_round(run, &view, task, err);

	if (code == FL_OK && view.turns[0].outcome != FL_REPORT_OK)
		code = fl_fail(err, FL_ELATER, "--start: %s gave no model: %s", start,
			       view.turns[0].reason);
	if (code == FL_OK)
		code = fl_store_sync(&run->store, err);
	if (code == FL_OK) {
		fl_record_model(&run->record.model,
				&(struct fl_task_input){ view.turns[0].model, start });
		code = fl_run_save(run, err);
	}
	fl_run_view_free(&view);
	return code;
}

static enum fl_code fail_missing(const struct fl_run *run, const char *what, uint32_t round,
				 struct fl_error *err)
{
	return fl_fail(
		err, FL_ENOINPUT,
		"%s: the %s of run %s after round %u is not here; give the --out that it had, restore a backup of both it and the state, or go back to a saved round with fl-state upto",
		run->context.folder, what, run->plan->name, round);
}

/* Without --out, a model that a site made may stay at the sites. */
static enum fl_code find_model(struct fl_run *run, const struct fl_recorded_model *recorded,
			       uint32_t round, const char *what, struct fl_error *err)
{
	const struct fl_task_input model = fl_recorded_input(recorded);

	if (fl_store_has(&run->store, &model.model)) {
		struct fl_error why;

		if (fl_store_check(&run->store, &model.model, &why) == FL_OK)
			return FL_OK;
		return fl_fail(err, why.code, "%s; the same command looks for a good copy",
			       why.message);
	}

	enum fl_code code = fl_checkpoint_find_model(&run->store, run->context.folder, &model.model,
						     round, err);

	if (code == FL_NO && !round && run->plan->models.count)
		code = fl_store_copy_in(&run->store, run->plan->models.items[0], &model.model, err);
	if (code == FL_NO && model.maker && run->runner->fetch)
		code = run->plan->out ? run->runner->fetch(run->runner, &model, err) : FL_OK;
	return code == FL_NO || code == FL_ENOINPUT ? fail_missing(run, what, round, err) : code;
}

/* Scripts start a run afresh in its old folder, so another run's results there are not refused. */
static void warn_of_other_results(const struct fl_run *run)
{
	char *last = fl_format("%s/last%s", run->context.folder,
			       fl_label_extension(&run->record.model.label));

	if (!run->record.done && access(last, F_OK) == 0)
		fl_warn(run->observer,
			"%s: this result of another run will be replaced; to keep it, stop, and give another --out",
			last);
	free(last);
}

enum fl_code fl_step_find_model(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	const struct fl_run_record *record = &run->record;

	if (!*record->model.label.text)
		FL_TRY(take_starters_model(run, step->count, err));
	FL_TRY(find_model(run, &record->model, record->done, "model", err));
	warn_of_other_results(run);
	if (record->done) {
		FL_TRY(fl_state_begin(run->state, FL_STATE_WRITE, err));
		FL_TRY(fl_state_end(
			run->state,
			fl_run_folder_store(run->state, run->plan->name, run->context.folder, err),
			err));
	}
	if (*record->best.label.text)
		FL_TRY(find_model(run, &record->best, record->best_round, "best model", err));
	FL_TRY(fl_entries_open(run, err));
	if (record->done >= run->plan->rounds)
		return FL_OK;

	const enum fl_code code =
		run->plan->recipe.optimizer && record->done ?
			fl_checkpoint_find_moments(&run->store, &run->store, run->context.folder,
						   record, err) :
			FL_OK;

	if (code == FL_NO)
		return fail_missing(run, "file of moments", record->done, err);
	/* An audit needs what the first kept round starts from. */
	return code == FL_OK && run->plan->keeps_updates ? save_checkpoint(run, err) : code;
}

/* Give `view` a turn for each site that reported ok in the last round, unless it was removed. */
static enum fl_code set_scorers(struct fl_run *run, struct fl_run_view *view, struct fl_error *err)
{
	const struct fl_round_row *row =
		fl_run_round_find(&run->state->tables, run->plan->name, run->record.done);
	struct fl_names sites = { 0 };
	struct fl_round round;

	FL_TRY(fl_round_load(&round, run->state, row ? row->number : 0, err));
	for (size_t i = 0; i < round.count; i++)
		if (round.members[i].outcome == FL_REPORT_OK &&
		    fl_client_find(&run->state->tables, round.members[i].id) != FL_NO_CLIENT)
			fl_names_add(&sites, round.members[i].id);
	fl_run_view_set_sites(view, &sites);
	free(sites.items);
	fl_round_free(&round);
	return FL_OK;
}

/* The scores of only some clients could choose another model than those of all. But if every
 * trainer fails, it does not know how to evaluate, and the last model goes without a score. */
static enum fl_code check_scores(const struct fl_run *run, const struct fl_run_view *view,
				 struct fl_error *err)
{
	const size_t ok = fl_run_view_count(view, FL_REPORT_OK);
	const size_t quorum = FL_MIN(fl_plan_quorum(run->plan, view->count), view->count);
	bool may_succeed = ok > 0;

	for (size_t i = 0; i < view->count; i++)
		may_succeed |= view->turns[i].is_silent;
	if (ok >= quorum || !may_succeed)
		return FL_OK;
	return fl_fail(
		err, FL_ELATER,
		"--best: the last model has %zu of the %zu scores needed; the same command asks again, and --quorum lets fewer do",
		ok, quorum);
}

/* No round has measured the last model, so --best has it evaluated before choosing. */
static enum fl_code score_last(struct fl_run *run, struct fl_error *err)
{
	const struct fl_task_input last = fl_recorded_input(&run->record.model);
	const struct fl_task task = { .action = FL_EVALUATE, .inputs = &last, .input_count = 1 };
	struct fl_run_view view = { .round = run->record.done };
	enum fl_code code = set_scorers(run, &view, err);

	if (code == FL_OK)
		code = fl_run_outside_round(run, &view, task, err);
	if (code == FL_OK)
		code = check_scores(run, &view, err);
	if (code == FL_OK) {
		fl_run_update_best(run, fl_run_mean_metric(run, &view));
		run->record.scored = run->record.done;
		code = fl_run_save(run, err);
	}
	fl_run_view_free(&view);
	return code;
}

/* FL_OUTPUT has the model's extension, which exporting adds. */
static enum fl_code export_to_output(struct fl_run *run, struct fl_error *err)
{
	const struct fl_label *model = &run->record.model.label;
	const char *path = run->plan->output, *extension = fl_label_extension(model);

	if (*extension != '/' && !fl_text_ends(path, extension))
		return fl_fail(err, FL_EUSAGE, "FL_OUTPUT: %s does not end in %s, as FL_MODEL does",
			       path, extension);

	char *stem = fl_strndup(
		path, strlen(path) - (fl_text_ends(path, extension) ? strlen(extension) : 0));
	const enum fl_code code = fl_store_export(&run->store, model, stem, err);

	free(stem);
	return code;
}

enum fl_code fl_step_finish(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	struct fl_run_record *record = &run->record;

	run->has_ended = true;
	run->runner->cancel(run->runner, NULL); /* Tasks in flight wait for a higher --rounds. */
	if (run->plan->best && !fl_plan_has_global_metric(run->plan) &&
	    record->scored < record->done)
		FL_TRY(score_last(run, err));
	if (run->plan->best && !record->is_complete)
		fl_run_warn_of_best(run);
	FL_TRY(fl_run_export(run, err));
	if (run->plan->output)
		FL_TRY(export_to_output(run, err));
	if (record->done > run->plan->rounds)
		fl_warn(run->observer, "run %s: it has completed %u rounds already",
			run->plan->name, record->done);
	/* After a restart with a lower --rounds, the next round's updates stay in case it is
	 * raised. */
	FL_TRY(fl_run_has_next_round(run) ? fl_run_abandon_round(run, err) :
					    fl_run_prune(run, err));
	/* Resident trainers stay for as long as an outer run has rounds left. */
	if (!run->runner->finish || record->done < run->plan->outer_rounds)
		return FL_OK;
	/* Connecting has opened the run at the server again, so it must be ended again. */
	if (record->delivered == record->done)
		return fl_run_end_at_server(run, err);
	/* The sites are about to clean up, so a run that goes further starts from our copies. */
	if (run->plan->out)
		*record->model.maker = *record->best.maker = '\0';
	FL_TRY(fl_run_deliver(run, err));
	/* A private run's delivery leaves sealed copies of the models in the store. */
	if (!fl_run_has_next_round(run))
		FL_TRY(fl_run_prune_store(run, err));
	return fl_run_save(run, err);
}
