#include "flow/coordinator/round.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/name_summary.h"
#include "flow/coordinator/cohort.h"
#include "flow/coordinator/outputs.h"
#include "flow/coordinator/task_batch.h"
#include "flow/coordinator/turns.h"
#include "flow/task/kept.h"
#include "flow/task/models.h"
#include "flow/task/params.h"
#include "flow/task/report.h"
#include "state/entry.h"

static uint64_t round_entry(const struct fl_run *run)
{
	const struct fl_round_row *row = fl_round_find(&run->state->tables, run->state_round);

	return row ? row->entry : 0;
}

/* Report the unrecorded turns in one transaction, which also closes the round if `close` is given.
 * The store is synced first, so that the state never names a model that a crash could lose. */
static enum fl_code commit_turns(struct fl_run *run, const struct fl_close_options *close,
				 struct fl_error *err)
{
	struct fl_round closed = { 0 };

	FL_TRY(fl_store_sync(&run->store, err));
	FL_TRY(fl_state_begin(run->state, FL_STATE_WRITE, err));

	enum fl_code code =
		fl_turns_report(&run->view, run->state, run->state_round, fl_run_time(run), err);

	if (code == FL_OK && close)
		code = fl_round_close(run->state, run->state_round, close, fl_run_time(run),
				      &closed, err);
	code = fl_run_commit(run, code, err);
	if (code == FL_OK && close)
		fl_turns_load(&run->view, &closed);
	fl_round_free(&closed);
	return code;
}

static enum fl_code record_turns(struct fl_run *run, struct fl_error *err)
{
	return commit_turns(run, NULL, err);
}

/* All of a round's updates are made with the parameters that are recorded for it. So those that an
 * open round has from before a change are made again. */
static void forget_outdated_turns(struct fl_run *run)
{
	struct fl_run_view *view = &run->view;
	size_t count = 0;

	for (struct fl_turn *turn = view->turns; turn < view->turns + view->count; turn++)
		if (turn->outcome == FL_REPORT_OK &&
		    fl_report_figure(turn->report, "term") < run->record.params_term) {
			free(turn->report);
			*turn = (struct fl_turn){ turn->site };
			count++;
		}
	if (count)
		fl_warn(run->observer,
			"round %u: the parameters have changed, so %zu of its tasks will be done again",
			view->round, count);
}

enum fl_code fl_step_select(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	const struct fl_run_record *record = &run->record;
	struct fl_select_options select = run->plan->select;
	char *key = fl_run_round_key(run->plan->name, record->done + 1);
	struct fl_round stored;

	select.key = key;
	run->record_turns = record_turns;
	fl_run_view_free(&run->view);
	run->view = (struct fl_run_view){ .round = record->done + 1,
					  .term = record->term,
					  .takeovers = record->takeovers,
					  .base = fl_recorded_input(&record->model),
					  .previous = record->previous,
					  .recipe = run->recipe.data };

	const enum fl_code code = fl_run_select(run, select, step->count, &stored, err);

	if (code == FL_OK) {
		run->state_round = stored.number;
		run->view.deadline = fl_run_deadline(run);
		fl_turns_load(&run->view, &stored);
		if (!stored.is_closed)
			forget_outdated_turns(run);

		const char *seed = fl_entry_get(&run->state->tables, round_entry(run), "seed");

		run->view.seed = seed ? strtoull(seed, NULL, 10) : 0;
	}
	fl_round_free(&stored);
	free(key);
	return code;
}

/* The record moves on to a new term, so that the next start tries the failed turns again. */
enum fl_code fl_step_halt(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	fl_run_record_next_term(&run->record);
	FL_TRY(record_turns(run, err));
	return fl_fail(err, FL_ELATER, "round %u: %s", run->view.round, step->reason);
}

static enum fl_code halt_without_quorum(struct fl_run *run, size_t quorum, struct fl_error *err)
{
	const struct fl_run_view *view = &run->view;
	struct fl_buffer why = { 0 };
	bool has_lost_sites = false;

	fl_buffer_printf(&why, "%zu ok of the %zu needed", fl_run_view_count(view, FL_REPORT_OK),
			 quorum);
	if (fl_run_view_count(view, FL_REPORT_FAILED)) {
		fl_buffer_add_text(&why, "; failed: ");
		fl_run_view_put_sites(&why, view, FL_REPORT_FAILED);
	}
	if (view->is_cut_short && fl_run_view_count(view, FL_NO_REPORT)) {
		fl_buffer_add_text(&why, "; missing at the deadline: ");
		fl_run_view_put_sites(&why, view, FL_NO_REPORT);
	}
	for (size_t i = 0; i < view->count; i++)
		has_lost_sites |= view->turns[i].is_silent;
	if (has_lost_sites && !run->plan->close.has_quorum)
		fl_buffer_add_text(&why, "; --quorum lets a round close without some");

	const enum fl_code code = fl_step_halt(run, &(struct fl_step){ .reason = why.data }, err);

	fl_buffer_free(&why);
	return code;
}

/* A report without samples or weight counts as 1. Beside clients that report thousands, it is all
 * but left out of the mean, which its owner should hear of. */
static void warn_of_missing_weights(const struct fl_run *run)
{
	const struct fl_run_view *view = &run->view;
	struct fl_buffer names = { 0 };
	struct fl_name_summary summary = { &names };

	for (size_t i = 0; i < view->count; i++)
		if (view->turns[i].outcome == FL_REPORT_OK &&
		    isnan(fl_turn_weight(&view->turns[i])))
			fl_name_summary_add(&summary, view->turns[i].site);
	fl_name_summary_end(&summary);
	if (summary.count && summary.count < fl_run_view_count(view, FL_REPORT_OK))
		fl_warn(run->observer, "round %u: no samples or weight from %s, so the weight is 1",
			view->round, names.data);
	fl_buffer_free(&names);
}

/* If every ok update has weight 0, fail them all before closing: their weighted mean is undefined.
 */
static void refuse_zero_weights(struct fl_run *run)
{
	struct fl_turn *const turns = run->view.turns, *const end = turns + run->view.count;

	for (struct fl_turn *turn = turns; turn < end; turn++)
		if (turn->outcome == FL_REPORT_OK && fl_turn_model(turn).weight > 0)
			return;
	for (struct fl_turn *turn = turns; turn < end; turn++)
		if (turn->outcome == FL_REPORT_OK) {
			fl_turn_fail(turn, "its weight is 0, as are all the others");
			fl_warn(run->observer, "round %u: %s: %s", run->view.round, turn->site,
				turn->reason);
		}
}

/* Each parameter is recorded with the round as param_KEY. */
static enum fl_code commit_close(struct fl_run *run, bool is_serial, struct fl_error *err)
{
	char room[FL_PARAMS_SIZE_MAX + 1];
	struct fl_buffer fields = { 0 };
	struct fl_record params;

	FL_TRY(fl_params_split(&params, room, run->plan->params.data, err));
	for (size_t i = 0; i < params.count; i++)
		fl_buffer_printf(&fields, "%sparam_%s=%s", i ? " " : "", params.fields[i].key,
				 params.fields[i].value);

	const struct fl_close_options options = { .has_quorum = true,
						  .quorum = 1,
						  .fastest = run->plan->close.fastest,
						  .is_serial = is_serial,
						  .more_fields = fields.data };
	const enum fl_code code = commit_turns(run, &options, err);

	fl_buffer_free(&fields);
	return code;
}

enum fl_code fl_step_close(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	struct fl_run_view *view = &run->view;

	if (step->is_weighted) {
		warn_of_missing_weights(run);
		refuse_zero_weights(run);
	}
	if (fl_run_view_count(view, FL_REPORT_OK) < step->count)
		return halt_without_quorum(run, step->count, err);
	for (size_t i = 0; i < view->count; i++)
		if (view->turns[i].outcome == FL_NO_REPORT) {
			view->turns[i].outcome = FL_REPORT_LATE;
			view->turns[i].is_unrecorded = true;
		}
	return commit_close(run, step->is_serial, err);
}

/* The file of the optimiser's moments after that round. Two files take turns, so the one that the
 * state relies on is never being written. The caller frees the path. */
static char *moments_path(const struct fl_run *run, uint32_t round)
{
	return fl_format("%s/moments-%s.safetensors", run->store.folder,
			 round % 2 ? "odd" : "even");
}

static enum fl_code reduce_here(struct fl_run *run, const struct fl_task *task,
				struct fl_turn *turn, struct fl_error *err)
{
	const bool has_moments = run->plan->recipe.optimizer;
	const uint32_t done = run->record.done;
	char *before = has_moments && done ? moments_path(run, done) : NULL;
	char *after = has_moments ? moments_path(run, done + 1) : NULL;
	const struct fl_task_reduction job = { &run->store, task, before, after, run->observer };
	const enum fl_code code = fl_reduce_updates(&job, &turn->model, err);

	turn->outcome = FL_REPORT_OK;
	free(before);
	free(after);
	return code == FL_OK ? FL_OK : fl_fail_at(err, "round %u", run->view.round);
}

/* Note that an aggregator failed. The next one works under a new term. */
static enum fl_code note_takeover(struct fl_run *run, const struct fl_turn *failed,
				  struct fl_error *err)
{
	struct fl_buffer fields = { 0 };

	FL_TRY(fl_state_begin(run->state, FL_STATE_WRITE, err));
	fl_put_u64(&fields, "round", run->view.round);
	fl_put(&fields, "id", failed->site);
	fl_put(&fields, "status", "failed");
	fl_put_u64(&fields, "term", run->view.term);
	fl_put(&fields, "reason", failed->reason);
	run->view.term = ++run->record.term;
	run->view.takeovers = ++run->record.takeovers;

	const enum fl_code code =
		fl_run_note(run->state, "aggregator", run->plan->name, &fields, err);

	fl_buffer_free(&fields);
	return fl_run_commit(run, code, err);
}

enum fl_code fl_step_reduce(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	struct fl_turn *turn = &run->view.turns[run->view.count];

	if (!step->task->site)
		return reduce_here(run, step->task, turn, err);
	free(turn->site);
	turn->site = fl_strdup(step->task->site);
	fl_set_id(run->record.aggregator, turn->site);
	FL_TRY(fl_run_save(run, err));
	FL_TRY(fl_run_one_task(run, step->task, fl_run_latest_deadline(run), err));
	fl_set_id(run->record.aggregator, NULL);
	return turn->outcome == FL_REPORT_OK ? FL_OK : note_takeover(run, turn, err);
}

/* A local task may have finished and still not count, as when it was late. */
static enum fl_code discard_unused_states(const struct fl_run *run, struct fl_error *err)
{
	const struct fl_run_view *view = &run->view;
	struct fl_task task = {
		{ view->round }, FL_TRAIN, .run = run->plan->name, .token = run->record.token
	};

	for (size_t i = 0; i < view->count && !fl_plan_is_remote(run->plan); i++) {
		task.site = view->turns[i].site;
		if (view->turns[i].outcome != FL_REPORT_OK)
			FL_TRY(fl_kept_discard(run->context.folder, &task, run->store.flags, err));
	}
	return FL_OK;
}

enum fl_code fl_step_publish(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	struct fl_run_record *record = &run->record;

	if (run->plan->out && step->model.maker && run->runner->fetch)
		FL_TRY(run->runner->fetch(run->runner, &step->model, err));
	FL_TRY(fl_store_sync(&run->store, err));
	FL_TRY(discard_unused_states(run, err));
	/* The round's metric is its base's, since trainers measure the model they are given. */
	fl_run_update_best(run, fl_entry_real(&run->state->tables, round_entry(run), "metric"));
	fl_set_id(record->previous, step->model.maker);
	fl_record_model(&record->model, &step->model);
	record->takeovers = 0;
	record->done++;
	FL_TRY(fl_run_save_round(run, err));
	run->view.round = 0;
	return FL_OK;
}
