#include "flow/coordinator/as_trainer.h"

#include <stdlib.h>

#include "base/checksum.h"
#include "base/maths.h"
#include "base/memory.h"
#include "flow/coordinator/redo.h"
#include "flow/task/models.h"
#include "flow/task/report.h"
#include "rounds/rounds_report.h"
#include "state/entry.h"

/* A round of that number may be there from another model, as after the outer run went back. Marking
 * it as abandoned, with parameters of a new term, has all of its tasks done again. */
static enum fl_code begin_task(struct fl_run *run, const struct fl_label *model, uint64_t task,
			       struct fl_error *err)
{
	struct fl_run_record *record = &run->record;

	FL_TRY(fl_run_abandon_round(run, err));
	FL_TRY(fl_store_sync(&run->store, err));
	FL_TRY(fl_state_begin(run->state, FL_STATE_WRITE, err));

	const struct fl_round_row *row =
		fl_run_round_find(&run->state->tables, run->plan->name, run->plan->rounds);

	if (row)
		fl_buffer_printf(&run->round_lines, "@=close round=%u abandoned=yes\n",
				 row->number);
	fl_record_model(&record->model, &(struct fl_task_input){ *model });
	fl_run_record_next_term(record);
	record->params_term = record->term;
	record->outer_task = task;
	record->done = run->plan->rounds - 1;
	record->ended = FL_NO_EARLY_END;
	record->is_complete = false;
	return fl_run_commit(run, FL_OK, err);
}

static uint64_t checksum_task(const struct fl_run *run, const struct fl_label *model)
{
	const struct fl_plan *plan = run->plan;
	char *text = fl_format("%s %u %s %a %s", plan->outer_token, plan->rounds, model->text,
			       plan->select.task_time, fl_buffer_text(&plan->params));
	const uint64_t checksum = fl_hash_text(text);

	free(text);
	return checksum;
}

enum fl_code fl_step_take_task(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	const struct fl_run_record *record = &run->record;
	struct fl_label model;

	FL_TRY(fl_label_model(&model, step->path, err));

	const uint64_t task = checksum_task(run, &model);

	if (task == record->outer_task && record->done == run->plan->rounds)
		return FL_OK;
	FL_TRY(fl_first_model_check(step->path, &run->plan->recipe, err));
	FL_TRY(fl_store_copy_in(&run->store, step->path, &model, err));
	return task == record->outer_task ? FL_OK : begin_task(run, &model, task, err);
}

/* With this weight, a mean of such runs' models is the mean of all their clients' updates. */
static enum fl_code find_weight(double *weight, struct fl_state *state, const struct fl_plan *plan,
				uint32_t number, struct fl_error *err)
{
	const struct fl_round_row *row = fl_run_round_find(&state->tables, plan->name, number);
	const bool counts_clients = plan->recipe.unweighted || plan->budget.ledger;
	struct fl_round round;

	FL_TRY(fl_round_load(&round, state, row ? row->number : 0, err));
	for (size_t i = 0; i < round.count; i++)
		if (round.members[i].outcome == FL_REPORT_OK)
			*weight += counts_clients ?
					   1 :
					   fl_if_nan(fl_report_weight(round.members[i].report), 1);
	fl_round_free(&round);
	return FL_OK;
}

/* The round's own keys say nothing of its model. Under a task time `work` is left out too, since
 * the updates have been scaled up by that already. */
static bool is_for_report(const struct fl_plan *plan, const char *key)
{
	if (fl_text_is(key, "samples") || fl_text_is(key, "loss") || fl_text_is(key, "metric") ||
	    fl_text_is(key, "ok"))
		return true;
	return !fl_is_round_key(key) && !fl_text_starts(key, "param_") &&
	       !fl_text_is(key, "weight") && !(plan->select.task_time && fl_text_is(key, "work"));
}

enum fl_code fl_run_put_summary(struct fl_buffer *line, struct fl_state *state,
				const struct fl_plan *plan, struct fl_error *err)
{
	struct fl_buffer text = { 0 };
	struct fl_run_record run;
	struct fl_record round = { 0 };
	double weight = 0;

	FL_TRY(fl_state_begin(state, FL_STATE_READ, err));
	fl_run_record_load(&run, &state->tables, plan->name);

	enum fl_code code = find_weight(&weight, state, plan, run.done, err);

	if (code == FL_OK)
		code = fl_round_put_line_of_run(&text, state, plan->name, run.done, err);
	if (code == FL_OK && text.size) {
		fl_buffer_resize(&text, strcspn(text.data, "\n"));
		code = fl_record_parse(&round, text.data, FL_FIELDS_MAX, err);
	}
	for (size_t i = 0; i < round.count; i++)
		if (is_for_report(plan, round.fields[i].key))
			fl_put(line, round.fields[i].key, round.fields[i].value);
	if (round.count && weight != fl_record_real(&round, "samples"))
		fl_put_real(line, "weight", weight);
	if (round.count)
		fl_put_end(line);
	fl_buffer_free(&text);
	return fl_state_end(state, code, err);
}
