#include "flow/coordinator/async/flight.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/number.h"
#include "flow/coordinator/task_batch.h"
#include "flow/coordinator/turns.h"
#include "flow/task/kept.h"
#include "record/field.h"
#include "state/clients.h"
#include "state/notes.h"

void fl_flight_free(struct fl_flight *flight)
{
	for (size_t i = 0; i < flight->view.count; i++)
		fl_task_free(flight->slots[i].task);
	free(flight->slots);
	fl_run_view_free(&flight->view);
}

size_t fl_flight_count(const struct fl_flight *flight)
{
	size_t count = 0;

	for (size_t i = 0; i < flight->view.count; i++)
		count += flight->slots[i].task != NULL;
	return count;
}

/* Give the slot the task that its note describes. An earlier run's note is ignored. */
static void load_slot(struct fl_run *run, uint32_t slot, const struct fl_record *note)
{
	struct fl_flight *flight = &run->flight;
	struct fl_task_input base = { .weight = 1 };
	uint64_t token = 0;
	struct fl_error unused;

	if (fl_field_checksum(note, "token", FL_REQUIRED, &token, &unused) != FL_OK ||
	    token != run->record.token || !fl_label_get(&base.model, note, "base") ||
	    !fl_record_get(note, "id"))
		return;
	flight->slots[slot].was_exploited = fl_field_yes(note, "exploit");
	flight->slots[slot].task = fl_task_copy(&(struct fl_task){
		{ fl_stored_count(note, "round"), slot, fl_stored_count(note, "task") },
		FL_TRAIN,
		fl_record_get(note, "id"),
		.rounds = run->record.rounds,
		.time_limit = run->plan->time_limit,
		.seconds = fmax(fl_record_real(note, "seconds"), 0),
		.recipe = run->recipe.data,
		.packs = fl_plan_compresses(run->plan),
		.params = fl_record_get(note, "params"),
		.kept_round = fl_stored_count(note, "kept"),
		.inputs = &base,
		.input_count = 1,
		.run = run->plan->name,
		.token = token,
		.has_start = true,
		.start = fmax(fl_record_real(note, "start"), 0),
	});
	flight->view.turns[slot].site = fl_strdup(fl_record_get(note, "id"));
	flight->view.turns[slot].kept_round = fl_stored_count(note, "kept");
}

/* There are as many slots as the highest -k so far, since the spare ones may still hold tasks. */
enum fl_code fl_step_load_flight(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	struct fl_tables *tables = &run->state->tables;
	struct fl_flight *flight = &run->flight;
	char *prefix = fl_format("task %s ", run->plan->name);
	const size_t count =
		FL_MAX(run->plan->select.k, FL_MIN(run->record.slots, FL_IN_FLIGHT_MAX));
	struct fl_record note;
	uint64_t slot;

	run->record.slots = (uint32_t)count;
	flight->view = (struct fl_run_view){ .turns = fl_alloc(count + 1, sizeof(struct fl_turn)),
					     .count = count,
					     .is_asynchronous = true };
	flight->slots = fl_alloc(count, sizeof(*flight->slots));
	for (uint32_t i = 0; i < fl_note_count(tables); i++) {
		fl_entry_load(tables, fl_note_at(tables, i), &note);
		if (fl_text_starts(note.fields[0].value, prefix) &&
		    fl_parse_count(note.fields[0].value + strlen(prefix), &slot) && slot < count)
			load_slot(run, (uint32_t)slot, &note);
	}
	free(prefix);
	return FL_OK;
}

static enum fl_code note_slot(struct fl_run *run, size_t slot, const struct fl_buffer *fields,
			      struct fl_error *err)
{
	char *subject = fl_format("%s %zu", run->plan->name, slot);
	const enum fl_code code = fl_run_note(run->state, "task", subject, fields, err);

	free(subject);
	return code;
}

/* The task is made from its note, so that it is the same after a restart. */
enum fl_code fl_flight_add(struct fl_run *run, const struct fl_pick *pick, struct fl_error *err)
{
	struct fl_turn turn = { fl_strdup(fl_client_id(&run->state->tables, pick->client)) };
	struct fl_run_view one = { .round = run->view.round, .turns = &turn, .count = 1 };
	struct fl_buffer fields = { 0 };
	struct fl_record note;
	uint32_t slot = 0;
	enum fl_code code = run->record.has_kept ?
				    fl_turns_find_kept(&one, run->state, run->plan->name, err) :
				    FL_OK;

	while (run->flight.slots[slot].task)
		slot++;
	fl_put(&fields, "id", turn.site);
	fl_put_checksum(&fields, "token", run->record.token);
	fl_put_u64(&fields, "task", run->record.tasks++);
	fl_put_u64(&fields, "round", run->view.round);
	fl_put_label(&fields, "base", &run->view.base.model);
	fl_put_real(&fields, "start", fl_run_time(run));
	fl_put_unless_zero(&fields, "seconds", run->view.task_time);
	fl_put_unless_zero(&fields, "kept", turn.kept_round);
	fl_put_given(&fields, "params", run->plan->params.data);
	fl_put_given(&fields, "exploit", pick->pool == FL_POOL_EXPLOIT ? "yes" : NULL);
	if (code == FL_OK)
		code = note_slot(run, slot, &fields, err);
	if (code == FL_OK &&
	    (code = fl_record_parse(&note, fields.data, FL_KEYS_MAX, err)) == FL_OK)
		load_slot(run, slot, &note);
	fl_buffer_free(&fields);
	free(turn.site);
	return code;
}

/* A simulated deadline counts from the task's stored start, so that a restart does not move it. */
enum fl_code fl_flight_submit(struct fl_run *run, struct fl_error *err)
{
	struct fl_flight *flight = &run->flight;
	const struct fl_close_options *close = &run->plan->close;

	for (size_t i = 0; i < flight->view.count; i++) {
		struct fl_slot *slot = &flight->slots[i];

		if (!slot->task || flight->view.turns[i].task || flight->view.turns[i].outcome)
			continue;
		slot->deadline = run->runner->is_virtual && close->has_deadline ?
					 slot->task->start + close->deadline :
					 fl_run_deadline(run);
		FL_TRY(fl_run_submit(run, &flight->view, fl_task_copy(slot->task), err));
	}
	return FL_OK;
}

void fl_flight_abort(struct fl_run *run, size_t slot, enum fl_outcome outcome, const char *reason)
{
	struct fl_turn *turn = &run->flight.view.turns[slot];

	if (turn->task)
		run->runner->cancel(run->runner, &turn->task->name);
	fl_task_free(turn->task);
	turn->task = NULL;
	fl_turn_fail(turn, reason);
	turn->outcome = outcome;
}

/* An update gets its place in the order of arrival, and its report its base and staleness. */
static enum fl_code describe_update(const struct fl_run_view *round, struct fl_turn *turn,
				    const struct fl_task *task, struct fl_error *err)
{
	struct fl_buffer report = { 0 };
	struct fl_record record = { 0 };

	turn->place = 1;
	for (size_t i = 0; i < round->count; i++)
		turn->place = FL_MAX(turn->place, round->turns[i].place + 1);
	turn->staleness = round->round - task->name.round;
	if (turn->report)
		FL_TRY(fl_record_parse(&record, turn->report, FL_KEYS_MAX, err));
	fl_record_remove(&record, "base");
	fl_record_remove(&record, "staleness");
	fl_record_remove(&record, "task_time");
	fl_put_record(&report, &record);
	fl_put(&report, "base", task->inputs[0].model.text);
	fl_put_u64(&report, "staleness", turn->staleness);
	fl_put_unless_zero(&report, "task_time", task->seconds);
	free(turn->report);
	turn->report = report.data;
	return FL_OK;
}

/* The slot gets an empty note. If the next task's note replaced this one directly, erasing that
 * task's client from the state would make this note the latest again. */
static enum fl_code end_task(struct fl_run *run, size_t slot, struct fl_error *err)
{
	struct fl_turn *turn = &run->flight.view.turns[slot];
	const struct fl_task *task = run->flight.slots[slot].task;
	struct fl_buffer line = { 0 };

	if (turn->outcome == FL_REPORT_OK)
		FL_TRY(describe_update(&run->view, turn, task, err));
	else if (!fl_plan_is_remote(run->plan))
		FL_TRY(fl_kept_discard(run->context.folder, task, run->store.flags, err));
	FL_TRY(note_slot(run, slot, &line, err));
	if (fl_client_find_any(&run->state->tables, turn->site) == FL_NO_CLIENT)
		return FL_OK;
	fl_put(&line, "@", "chosen");
	fl_put_u64(&line, "round", run->state_round);
	fl_put(&line, "id", turn->site);
	fl_put_given(&line, "pool", run->flight.slots[slot].was_exploited ? "exploit" : NULL);
	fl_put_u64(&line, "task", task->name.term);
	fl_put_end(&line);

	const enum fl_code code = fl_state_add(run->state, line.data, line.size, err);

	fl_buffer_free(&line);
	return code;
}

enum fl_code fl_flight_report(struct fl_run *run, struct fl_error *err)
{
	struct fl_run_view *view = &run->flight.view;

	view->round = run->view.round;
	view->term = run->record.term;
	for (size_t i = 0; i < view->count; i++)
		if (view->turns[i].outcome)
			FL_TRY(end_task(run, i, err));
	FL_TRY(fl_turns_report(view, run->state, run->state_round, false, fl_run_time(run), err));
	for (size_t i = 0; i < view->count; i++)
		if (view->turns[i].outcome) {
			fl_task_free(run->flight.slots[i].task);
			run->flight.slots[i].task = NULL;
			fl_turn_forget(&view->turns[i]);
			free(view->turns[i].site);
			view->turns[i] = (struct fl_turn){ 0 };
		}
	return FL_OK;
}
