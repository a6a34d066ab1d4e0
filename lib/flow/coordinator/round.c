#include "flow/coordinator/round.h"

#include <math.h>
#include <stdlib.h>

#include "base/name_summary.h"
#include "flow/coordinator/cohort.h"
#include "flow/coordinator/delivery.h"
#include "flow/coordinator/hooks/steering.h"
#include "flow/coordinator/outputs.h"
#include "flow/coordinator/privacy/budget.h"
#include "flow/coordinator/redo.h"
#include "flow/coordinator/signing/receipts.h"
#include "flow/coordinator/task_batch.h"
#include "flow/coordinator/turns.h"
#include "flow/task/params.h"
#include "flow/task/report.h"
#include "net/mail_item.h"

#define SPARE_TRIES 3 /* A round is begun again once for each client, and this many times more. */

/* Report the unrecorded turns in one transaction, which also closes the round if `close` is given.
 * The store is synced first, so that the state never names a model that a crash could lose. */
static enum fl_code commit_turns(struct fl_run *run, const struct fl_close_options *close,
				 struct fl_error *err)
{
	struct fl_round closed = { 0 };

	FL_TRY(fl_store_sync(&run->store, err));
	FL_TRY(fl_state_begin(run->state, FL_STATE_WRITE, err));
	if (close && fl_run_sees_removal(run)) /* The workflow will ask again. */
		close = NULL;

	enum fl_code code = fl_receipts_record(run, err);

	/* A closed round's reports must always make its quorum, so it gets failures only on
	 * closing. */
	if (code == FL_OK)
		code = fl_turns_report(&run->view, run->state, run->state_round,
				       run->redo.amends && !close, fl_run_time(run), err);
	if (code == FL_OK && close)
		code = fl_round_close(run->state, run->state_round, close, fl_run_time(run),
				      &closed, err);
	code = fl_run_commit(run, code, err);
	if (code == FL_OK && close) {
		fl_turns_load(&run->view, &closed);
		run->redo.was_closed_here = true;
	}
	fl_round_free(&closed);
	return code;
}

static enum fl_code record_turns(struct fl_run *run, struct fl_error *err)
{
	return commit_turns(run, NULL, err);
}

static enum fl_code load_round(struct fl_run *run, size_t most_updates, bool is_redraw,
			       struct fl_error *err)
{
	const struct fl_run_record *record = &run->record;
	struct fl_select_options select = run->plan->select;
	char *key = fl_run_round_key(run->plan->name, record->done + 1);
	struct fl_round stored;

	select.key = key;
	select.is_redraw = is_redraw;
	run->record_turns = record_turns;
	fl_run_view_free(&run->view);
	run->view = (struct fl_run_view){ .round = record->done + 1,
					  .takeovers = record->takeovers,
					  .base = fl_recorded_input(&record->model),
					  .previous = record->previous,
					  .recipe = run->recipe.data,
					  .is_secure = run->plan->is_secure };

	enum fl_code code = fl_run_select(run, select, most_updates, &stored, err);

	if (code == FL_OK) {
		run->state_round = stored.number;
		run->view.term = record->term;
		run->view.deadline = fl_run_deadline(run);
		run->view.task_time = fl_run_task_time(run);
		fl_turns_load(&run->view, &stored);
		fl_run_reopen(run);

		const char *seed = fl_run_round_get(run, "seed");

		run->view.seed = seed ? strtoull(seed, NULL, 10) : 0;
	}
	if (code == FL_OK && record->has_kept)
		code = fl_turns_find_kept(&run->view, run->state, run->plan->name, err);
	fl_round_free(&stored);
	free(key);
	return code == FL_OK && !run->view.is_closed ? fl_run_withdraw_removed(run, true, err) :
						       code;
}

/* A run whose budget is spent still exports and delivers what it has made. */
static enum fl_code stop_if_spent(struct fl_run *run, struct fl_error *err)
{
	const enum fl_code code = fl_run_check_budget(run, err);
	struct fl_error second;

	if (code == FL_EDENIED && run->record.done && fl_step_finish(run, NULL, &second) != FL_OK)
		fl_warn(run->observer, "%s", second.message);
	return code;
}

static bool is_anyone_left(const struct fl_run_view *view)
{
	for (size_t i = 0; i < view->count; i++)
		if (!view->turns[i].is_withdrawn)
			return true;
	return false;
}

/* A round is given up and drawn anew if too much of its cohort has been removed, or if that is not
 * the sample which a budget counts on. */
enum fl_code fl_step_select(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	FL_TRY(stop_if_spent(run, err));
	FL_TRY(fl_steer_before(run, err));

	enum fl_code code = load_round(run, step->count, false, err);

	if (code == FL_OK && !run->has_selected)
		code = fl_run_warn_of_outsiders(run, err);
	run->has_selected = true;
	if (code == FL_NO && is_anyone_left(&run->view))
		return FL_NO;
	if (code == FL_OK)
		code = run->redo.redraws ? FL_NO : fl_run_check_sample(run, err);
	run->redo.redraws = false;
	if (code != FL_NO)
		return code;
	FL_TRY(record_turns(run, err));
	FL_TRY(fl_run_abandon_round(run, err));
	FL_TRY(load_round(run, step->count, true, err));
	return fl_run_check_sample(run, err);
}

enum fl_code fl_run_begin_again(struct fl_run *run, struct fl_error *err)
{
	const struct fl_task_input *base = &run->view.base;

	FL_TRY(fl_step_cancel(run, NULL, err));
	fl_run_record_next_term(&run->record);
	FL_TRY(record_turns(run, err));
	if (!run->plan->out && base->maker &&
	    fl_mail_list_has(run->redo.lost.data, base->model.text))
		return fl_fail(
			err, FL_ELATER,
			"round %u: only %s had the model that it starts from; start that site, or restore its folder or the spool",
			run->view.round, base->maker);
	if (++run->redo.count > run->view.count + SPARE_TRIES)
		return fl_fail(err, FL_ELATER, "round %u: its models keep getting lost",
			       run->view.round);
	run->view.round = 0;
	return fl_step_find_model(run, &(struct fl_step){ FL_STEP_FIND_MODEL }, err);
}

/* The record moves on to a new term, so that the next start tries the failed turns again. */
enum fl_code fl_step_halt(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	const struct fl_turn *reduction = &run->view.turns[run->view.count];

	if (reduction->reason && !reduction->is_silent)
		FL_TRY(fl_run_lose_all(run, step->reason));
	fl_run_record_next_term(&run->record);
	FL_TRY(record_turns(run, err));
	return fl_fail(err, FL_ELATER, "round %u: %s", run->view.round, step->reason);
}

enum fl_code fl_run_halt_short_of(struct fl_run *run, size_t quorum, struct fl_error *err)
{
	const struct fl_run_view *view = &run->view;
	struct fl_buffer why = { 0 };
	bool has_lost_sites = false;

	fl_run_view_put_shortfall(&why, view, quorum);
	if (view->is_cut_short && fl_run_view_count(view, FL_NO_REPORT)) {
		fl_buffer_add_text(&why, "; missing at the deadline: ");
		fl_run_view_put_sites(&why, view, FL_NO_REPORT);
	}
	for (size_t i = 0; i < view->count; i++)
		has_lost_sites |= view->turns[i].is_silent;
	if (view->is_asynchronous)
		fl_buffer_add_text(&why, run->flight.tries ? "; no other client is eligible" :
							     "; too many tasks have failed");
	else if (has_lost_sites && !run->plan->close.has_quorum && !view->is_secure)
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
		    isnan(fl_report_weight(view->turns[i].report)))
			fl_name_summary_add(&summary, view->turns[i].site);
	fl_name_summary_end(&summary);
	if (summary.count && summary.count < fl_run_view_count(view, FL_REPORT_OK))
		fl_warn(run->observer, "round %u: no samples or weight from %s, so the weight is 1",
			view->round, names.data);
	fl_buffer_free(&names);
}

/* If every ok update has weight 0, fail them before closing: their weighted mean is undefined. */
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

static enum fl_code commit_close(struct fl_run *run, bool is_serial, struct fl_error *err)
{
	struct fl_buffer fields = { 0 };

	FL_TRY(fl_params_put_recorded(&fields, run->plan->params.data, err));
	if (fl_run_round_was_abandoned(run))
		fl_put(&fields, "abandoned", "no");
	if (run->runner->traffic) {
		run->traffic = run->runner->traffic(run->runner);
		fl_put_u64(&fields, "sent", run->traffic.sent - run->traffic_before.sent);
		fl_put_u64(&fields, "received",
			   run->traffic.received - run->traffic_before.received);
	}

	/* A round under a budget closes even with no result, since it then releases noise alone. */
	const struct fl_close_options options = { .has_quorum = true,
						  .quorum = !run->ledger,
						  .fastest = run->plan->close.fastest,
						  .is_serial = is_serial,
						  .is_asynchronous = run->view.is_asynchronous,
						  .amends = run->redo.amends,
						  .more_fields = fields.data };
	const enum fl_code code = commit_turns(run, &options, err);

	fl_buffer_free(&fields);
	return code;
}

enum fl_code fl_step_close(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	struct fl_run_view *view = &run->view;
	const size_t quorum = fl_run_view_quorum(view, run->plan);

	FL_TRY(fl_run_withdraw_removed(run, true, err));
	if (fl_run_view_quorum(view, run->plan) != quorum) /* The workflow will ask again. */
		return FL_OK;
	if (step->is_weighted) {
		warn_of_missing_weights(run);
		refuse_zero_weights(run);
	}
	if (fl_run_view_count(view, FL_REPORT_OK) < step->count)
		return view->is_asynchronous ? FL_OK : fl_run_halt_short_of(run, step->count, err);
	for (size_t i = 0; i < view->count; i++)
		if (view->turns[i].outcome == FL_NO_REPORT) {
			view->turns[i].outcome = FL_REPORT_LATE;
			view->turns[i].is_unrecorded = true;
		}
	return commit_close(run, step->is_serial, err);
}
