#include "flow/coordinator/redo.h"

#include "flow/task/report.h"
#include "net/mail_item.h"
#include "state/clients.h"

enum fl_code fl_run_lose(struct fl_run *run, const struct fl_label *model, const char *why)
{
	fl_warn(run->observer, "round %u: %s", run->view.round, why);
	fl_buffer_printf(&run->redo.lost, ",%s", model->text);
	return FL_NO;
}

enum fl_code fl_run_check_inputs(struct fl_run *run, const struct fl_task *task)
{
	enum fl_code code = FL_OK;
	struct fl_error why;

	for (const struct fl_task_input *input = task->inputs;
	     input < task->inputs + task->input_count; input++)
		if (!fl_store_has(&run->store, &input->model)) {
			fl_error_set(&why, FL_NO, "%s/%s is missing or damaged; getting it anew",
				     run->store.folder, input->model.text);
			code = fl_run_lose(run, &input->model, why.message);
		}
	return code;
}

enum fl_code fl_run_fetch(struct fl_run *run, const struct fl_task_input *model,
			  struct fl_error *err)
{
	if (model->maker && run->runner->fetch &&
	    run->runner->fetch(run->runner, model, err) != FL_OK)
		return err->code == FL_ENOINPUT ? fl_run_lose(run, &model->model, err->message) :
						  err->code;
	return fl_run_check_inputs(run, &(struct fl_task){ .inputs = model, .input_count = 1 });
}

enum fl_code fl_run_lose_all(struct fl_run *run, const char *why)
{
	if (run->redo.was_closed_here)
		return FL_OK;
	fl_warn(run->observer, "round %u: %s; training the round again", run->view.round, why);
	run->redo.remakes_all = true;
	return FL_NO;
}

bool fl_run_round_was_abandoned(const struct fl_run *run)
{
	return fl_text_is(fl_run_round_get(run, "abandoned"), "yes");
}

/* Where sites train one after another: whether the turn built on the model made at `place`. */
static bool built_on(const struct fl_turn *turn, uint32_t place)
{
	return turn->outcome == FL_REPORT_OK && turn->place > place;
}

/* Forget a turn, and all that built on its model. */
static void forget_from(struct fl_run_view *view, struct fl_turn *first)
{
	const uint32_t place = first->place;

	for (size_t i = 0; i < view->count && place; i++)
		if (built_on(&view->turns[i], place))
			fl_turn_forget(&view->turns[i]);
	fl_turn_forget(first);
}

/* All of a round's updates are made with the parameters that are recorded for it. So those that an
 * open round has from before a change are made again. */
static void forget_outdated(struct fl_run *run)
{
	struct fl_run_view *view = &run->view;
	size_t count = 0;

	for (struct fl_turn *turn = view->turns; turn < view->turns + view->count; turn++)
		if (turn->outcome == FL_REPORT_OK &&
		    fl_report_figure(turn->report, "term") < run->record.params_term) {
			fl_turn_forget(turn);
			count++;
		}
	if (count)
		fl_warn(run->observer,
			"round %u: the parameters have changed, so %zu of its tasks will be done again",
			view->round, count);
}

/* Clients that missed a closed round stay out of it, so that it ends as it would have. */
void fl_run_reopen(struct fl_run *run)
{
	struct fl_run_view *view = &run->view;
	struct fl_redo *redo = &run->redo;
	const bool asks_all =
		view->is_closed && (redo->remakes_all || fl_run_round_was_abandoned(run) ||
				    (!fl_run_view_count(view, FL_REPORT_OK) && !run->ledger));

	for (struct fl_turn *turn = view->turns; turn < view->turns + view->count; turn++)
		if (turn->outcome != FL_REPORT_OK ?
			    asks_all :
			    redo->remakes_all ||
				    fl_mail_list_has(redo->lost.data, turn->model.text))
			forget_from(view, turn);
	redo->amends = view->is_closed && (asks_all || fl_run_view_count(view, FL_NO_REPORT));
	view->is_closed &= !redo->amends;
	if (!view->is_closed)
		forget_outdated(run);
	fl_buffer_free(&redo->lost);
	redo->remakes_all = false;
}

static bool is_newly_removed(const struct fl_run *run, const struct fl_turn *turn)
{
	return !turn->is_withdrawn &&
	       fl_client_find(&run->state->tables, turn->site) == FL_NO_CLIENT;
}

bool fl_run_sees_removal(const struct fl_run *run)
{
	for (size_t i = 0; i < run->view.count; i++)
		if (is_newly_removed(run, &run->view.turns[i]))
			return true;
	return false;
}

/* True if other turns had built on this one. They fail too, so that the state forgets them. */
static bool withdraw(struct fl_run *run, struct fl_turn *turn)
{
	struct fl_run_view *view = &run->view;
	const uint32_t place =
		turn->outcome == FL_REPORT_OK && !view->is_asynchronous ? turn->place : 0;

	fl_warn(run->observer, "round %u: %s was removed, and is left out", view->round,
		turn->site);
	if (turn->task)
		run->runner->cancel(run->runner, &turn->task->name);
	fl_task_free(turn->task);
	turn->task = NULL;
	turn->is_withdrawn = true;
	fl_turn_fail(turn, "the client was removed");
	for (size_t i = 0; i < view->count && place; i++)
		if (built_on(&view->turns[i], place))
			fl_turn_fail(&view->turns[i], "it built on a removed client's model");
	return place;
}

enum fl_code fl_run_withdraw_removed(struct fl_run *run, bool is_thorough, struct fl_error *err)
{
	struct fl_tables *tables = &run->state->tables;
	/* A budget's sample is never drawn again, even if it is empty. */
	bool is_anyone_left = run->ledger, begins_again = false;

	FL_TRY(fl_state_begin(run->state, FL_STATE_READ, err));

	const uint64_t registry =
		(uint64_t)fl_client_end(tables) << 32 | fl_totals(tables)->clients;

	if (!is_thorough && registry == run->redo.registry)
		return fl_state_commit(run->state, err);
	run->redo.registry = registry;
	for (struct fl_turn *turn = run->view.turns; turn < run->view.turns + run->view.count;
	     turn++) {
		if (is_newly_removed(run, turn))
			begins_again |= withdraw(run, turn);
		is_anyone_left |= !turn->is_withdrawn;
	}
	FL_TRY(fl_state_commit(run->state, err));
	return begins_again || !is_anyone_left ? FL_NO : FL_OK;
}

enum fl_code fl_run_abandon_round(struct fl_run *run, struct fl_error *err)
{
	const struct fl_close_options options = { .has_quorum = true,
						  .more_fields = "abandoned=yes" };
	struct fl_round closed = { 0 };

	FL_TRY(fl_state_begin(run->state, FL_STATE_WRITE, err));

	const struct fl_round_row *row =
		fl_run_round_find(&run->state->tables, run->plan->name, run->record.done + 1);
	const enum fl_code code = row ? fl_round_close(run->state, row->number, &options,
						       fl_run_time(run), &closed, err) :
					FL_OK;

	fl_round_free(&closed);
	return fl_state_end(run->state, code, err);
}
