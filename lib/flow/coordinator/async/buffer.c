#include "flow/coordinator/async/buffer.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "flow/coordinator/async/flight.h"
#include "flow/coordinator/checkpoint.h"
#include "flow/coordinator/cohort.h"
#include "flow/coordinator/delivery.h"
#include "flow/coordinator/hooks/steering.h"
#include "flow/coordinator/redo.h"
#include "flow/coordinator/round.h"
#include "flow/coordinator/site_list.h"
#include "flow/coordinator/task_batch.h"
#include "flow/coordinator/turns.h"
#include "flow/runner/simulated.h"
#include "select/singly.h"
#include "state/clients.h"

/* A round draws at most this many tasks for each place in flight and in the buffer, and a few more.
 * A broken trainer thus stops the run before it has been tried on a million clients. */
#define TRIES_PER_PLACE 10
#define SPARE_TRIES 20

/* A round that is closed but short of updates is open again. A failure that is not of this term, or
 * not the client's own, counts as silence, which lets the client be drawn again. */
static enum fl_code load_members(struct fl_run *run, struct fl_error *err)
{
	struct fl_run_view *view = &run->view;
	struct fl_round round;

	FL_TRY(fl_round_load(&round, run->state, run->state_round, err));
	run->redo.amends |= round.is_closed &&
			    (fl_run_round_was_abandoned(run) ||
			     fl_round_tally(&round).outcomes[FL_REPORT_OK] < run->plan->buffer);
	round.is_closed &= !run->redo.amends;
	fl_turns_load(view, &round);
	fl_round_free(&round);
	for (struct fl_turn *turn = view->turns; turn < view->turns + view->count; turn++) {
		turn->is_silent = turn->outcome == FL_NO_REPORT;
		turn->outcome = turn->is_silent ? FL_REPORT_FAILED : turn->outcome;
		turn->is_withdrawn =
			turn->outcome != FL_REPORT_OK &&
			fl_client_find(&run->state->tables, turn->site) == FL_NO_CLIENT;
	}
	return FL_OK;
}

static enum fl_code report_turns(struct fl_run *run, struct fl_error *err)
{
	FL_TRY(fl_turns_report(&run->view, run->state, run->state_round, false, fl_run_time(run),
			       err));
	FL_TRY(fl_flight_report(run, err));
	return load_members(run, err);
}

/* The store is synced first, so that the state never names an update that a crash could lose. */
static enum fl_code record_turns(struct fl_run *run, struct fl_error *err)
{
	FL_TRY(fl_store_sync(&run->store, err));
	FL_TRY(fl_state_begin(run->state, FL_STATE_WRITE, err));
	return fl_run_commit(run, report_turns(run, err), err);
}

static enum fl_code record_news(struct fl_run *run, struct fl_error *err)
{
	return fl_run_view_has_news(&run->view) || fl_run_view_has_news(&run->flight.view) ?
		       record_turns(run, err) :
		       FL_OK;
}

/* Whether the store has this model, which that round began with, or can take it from a checkpoint.
 * Each is checked once, and then joins `good`. */
static bool find_base(struct fl_run *run, const struct fl_label *base, uint32_t round,
		      struct fl_labels *good)
{
	struct fl_error unused;

	if (!fl_labels_has(good, base) &&
	    ((fl_store_has(&run->store, base) &&
	      fl_store_check(&run->store, base, &unused) == FL_OK) ||
	     fl_checkpoint_find_model(&run->store, run->context.folder, base, round - 1, &unused) ==
		     FL_OK ||
	     (round == 1 && run->plan->models.count &&
	      fl_store_copy_in(&run->store, run->plan->models.items[0], base, &unused) == FL_OK)))
		fl_labels_add(good, base);
	return fl_labels_has(good, base);
}

static void give_up(const struct fl_run *run, struct fl_turn *turn)
{
	fl_warn(run->observer, "round %u: the work of %s is lost, so another task takes its place",
		run->view.round, turn->site);
	fl_turn_fail(turn, "its update or the model that it was given is lost");
	turn->is_silent = true;
}

/* Give up the updates and the tasks whose files are gone, as after a backup was restored. */
static void give_up_lost(struct fl_run *run)
{
	struct fl_labels good = { 0 };

	fl_labels_add(&good, &run->view.base.model);
	for (struct fl_turn *turn = run->view.turns; turn < run->view.turns + run->view.count;
	     turn++)
		if (turn->outcome == FL_REPORT_OK &&
		    (run->redo.remakes_all || !fl_store_has(&run->store, &turn->model) ||
		     !find_base(run, &turn->base, run->view.round - turn->staleness, &good)))
			give_up(run, turn);
	for (size_t i = 0; i < run->flight.view.count; i++) {
		const struct fl_task *task = run->flight.slots[i].task;

		if (task && !run->flight.view.turns[i].task &&
		    !find_base(run, &task->inputs[0].model, task->name.round, &good))
			give_up(run, &run->flight.view.turns[i]);
	}
	run->redo.remakes_all = false;
	fl_buffer_free(&run->redo.lost);
	free(good.items);
}

static enum fl_code open_round(struct fl_run *run, struct fl_select_options select,
			       struct fl_error *err)
{
	char *key = fl_run_round_key(run->plan->name, run->view.round);

	select.key = key;

	const enum fl_code code =
		fl_round_open_empty(run->state, &select, run->view.round, run->plan->buffer, err);

	free(key);
	return code;
}

/* The first round waits for as many clients as fill the buffer, or for --min. */
static enum fl_code await_clients(struct fl_run *run, struct fl_error *err)
{
	struct fl_select_options select = run->plan->select;
	const size_t registered = fl_totals(&run->state->tables)->clients;

	if (!fl_plan_is_remote(run->plan) && run->plan->buffer > registered)
		return fl_fail(err, FL_EUSAGE, FL_BUFFER_TOO_LARGE, run->plan->buffer, registered);
	if (run->record.done || fl_run_has_next_round(run))
		return FL_OK;
	select.min = FL_MAX(select.min, run->plan->buffer);
	select.k = 1;
	return fl_run_await_cohort(run, select, 0, err);
}

static enum fl_code abort_removed(struct fl_run *run, struct fl_error *err)
{
	FL_TRY(fl_state_begin(run->state, FL_STATE_READ, err));
	for (size_t i = 0; i < run->flight.view.count; i++) {
		const char *site = run->flight.view.turns[i].site;

		if (site && fl_client_find(&run->state->tables, site) == FL_NO_CLIENT)
			fl_flight_abort(run, i, FL_REPORT_FAILED, "the client was removed");
	}
	FL_TRY(fl_state_commit(run->state, err));
	return record_news(run, err);
}

/* Tasks from before a restart are submitted even if the round is closed, so that the pruning at its
 * end spares what they have made. */
enum fl_code fl_step_open_buffer(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	FL_TRY(await_clients(run, err));
	FL_TRY(fl_steer_before(run, err));
	fl_run_view_free(&run->view);
	run->view = (struct fl_run_view){ .round = run->record.done + 1,
					  .term = run->record.term,
					  .base = { run->record.model.label },
					  .recipe = run->recipe.data,
					  .is_asynchronous = true };
	run->record_turns = record_turns;
	run->flight.tries =
		TRIES_PER_PLACE * (run->plan->select.k + run->plan->buffer) + SPARE_TRIES;
	if (!fl_run_has_next_round(run))
		FL_TRY(fl_run_draw(run, open_round, err));
	if (!run->has_selected)
		FL_TRY(fl_run_warn_of_outsiders(run, err));
	run->has_selected = true;
	run->state_round =
		fl_run_round_find(&run->state->tables, run->plan->name, run->view.round)->number;
	run->view.task_time = fl_run_task_time(run);
	FL_TRY(load_members(run, err));
	give_up_lost(run);
	FL_TRY(abort_removed(run, err));
	return fl_flight_submit(run, err);
}

/* List the clients that are not to be drawn. One that is in the buffer could return the same update
 * again, and one that has failed would likely fail again. */
static void list_busy(struct fl_names *busy, const struct fl_run_view *view)
{
	for (size_t i = 0; i < view->count; i++)
		if (view->turns[i].site && !view->turns[i].is_silent)
			fl_names_add(busy, view->turns[i].site);
}

static enum fl_code add_task(struct fl_run *run, const struct fl_pick *pick, struct fl_error *err)
{
	struct fl_tables *tables = &run->state->tables;
	double unused;

	if (run->plan->venue == FL_SIMULATED)
		FL_TRY(fl_simulated_duration(tables, fl_client_id(tables, pick->client), &unused,
					     err));
	run->flight.tries--;
	return fl_flight_add(run, pick, err);
}

/* FL_NO if no client was drawn. */
static enum fl_code draw_tasks(struct fl_run *run, struct fl_select_options select,
			       struct fl_error *err)
{
	const size_t count = FL_MIN(select.k - fl_flight_count(&run->flight), run->flight.tries);
	struct fl_names busy = { 0 };

	list_busy(&busy, &run->view);
	list_busy(&busy, &run->flight.view);

	struct fl_single_draws draws = { run->state_round,
					 run->record.tasks,
					 busy.items,
					 busy.count,
					 fl_alloc(count, sizeof(struct fl_pick)),
					 (uint32_t)count };
	enum fl_code code = fl_select_singly(run->state, &select, &draws, err);

	for (uint32_t i = 0; i < draws.count && code == FL_OK; i++)
		code = add_task(run, &draws.picks[i], err);
	free(draws.picks);
	free(busy.items);
	return code == FL_OK && !draws.count ? FL_NO : code;
}

/* Whether a client has failed, and so cannot be drawn again in this round. The run then halts,
 * since waiting for other clients would hide the failure. */
static bool has_failures(const struct fl_run_view *view)
{
	for (const struct fl_turn *turn = view->turns; turn < view->turns + view->count; turn++)
		if (turn->outcome != FL_REPORT_OK && !turn->is_silent && !turn->is_withdrawn)
			return true;
	return false;
}

enum fl_code fl_step_fill(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	const double began = run->runner->now(run->runner), end = began + run->plan->wait;

	FL_TRY(abort_removed(run, err));
	for (;;) {
		if (fl_flight_count(&run->flight) < step->count &&
		    fl_run_draw(run, draw_tasks, err) > FL_NO)
			return fl_failure(err);
		if (fl_flight_count(&run->flight))
			return fl_flight_submit(run, err);
		if (!run->flight.tries || has_failures(&run->view) ||
		    run->runner->now(run->runner) >= end)
			return fl_run_halt_short_of(run, run->plan->buffer, err);
		FL_TRY(fl_run_pause(run, began, end, err));
	}
}

enum fl_code fl_step_await_arrival(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	struct fl_flight *flight = &run->flight;
	double deadline = INFINITY;

	for (size_t i = 0; i < flight->view.count; i++)
		if (flight->slots[i].task)
			deadline = fmin(deadline, flight->slots[i].deadline);
	FL_TRY(fl_run_await_one(run, &flight->view, deadline, err));

	const double now =
		fl_run_view_has_news(&flight->view) ? -INFINITY : run->runner->now(run->runner);

	for (size_t i = 0; i < flight->view.count; i++)
		if (flight->slots[i].task && flight->slots[i].deadline <= now)
			fl_flight_abort(run, i, FL_REPORT_LATE, FL_MISSED_DEADLINE);
	return record_news(run, err);
}

/* A task's staleness is counted from the model that this round is about to make. */
enum fl_code fl_step_abort_stale(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	for (size_t i = 0; i < run->flight.view.count; i++) {
		const struct fl_task *task = run->flight.slots[i].task;

		if (task && run->view.round + 1 - task->name.round > step->count)
			fl_flight_abort(run, i, FL_REPORT_LATE, "its model became too stale");
	}
	return record_news(run, err);
}
