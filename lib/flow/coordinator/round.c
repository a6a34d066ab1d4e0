/* One round of training: from its cohort to the model that the next one begins with.
 *
 * The workflow is asked what comes next, that is done and recorded, and it is asked again. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/name_summary.h"
#include "flow/coordinator/run.h"
#include "flow/coordinator/turns.h"
#include "flow/task/models.h"
#include "state/entry.h"

struct round {
	struct fl_run *run;
	struct fl_stage stage;
	uint32_t number; /* In the state, which may have other rounds too. */
	double deadline;
	bool is_over; /* Its tasks were cut short. */
};

static uint64_t round_entry(const struct round *round)
{
	const struct fl_round_row *row = fl_round_find(&round->run->state->tables, round->number);

	return row ? row->entry : 0;
}

static enum fl_code open_round(struct round *round, struct fl_error *err)
{
	struct fl_run *run = round->run;
	const struct fl_run_record *record = &run->record;
	struct fl_select_options select = run->plan->select;
	char *key = fl_run_round_key(run->plan->name, record->done + 1);
	struct fl_round stored;

	select.key = key;
	round->stage = (struct fl_stage){ .round = record->done + 1,
					  .rounds = record->rounds,
					  .term = record->term,
					  .takeovers = record->takeovers,
					  .base = fl_recorded_input(&record->model),
					  .previous = record->previous,
					  .recipe = run->recipe.data };

	const enum fl_code code = fl_run_select(run, select, &stored, err);

	if (code == FL_OK) {
		round->number = stored.number;
		round->deadline = fl_run_deadline(run);
		fl_stage_load(&round->stage, &stored);

		const char *seed = fl_entry_get(&run->state->tables, round_entry(round), "seed");

		round->stage.seed = seed ? strtoull(seed, NULL, 10) : 0;
	}
	fl_round_free(&stored);
	free(key);
	return code;
}

/* The models that it is to name are made durable first. */
static enum fl_code begin_filing(struct round *round, struct fl_error *err)
{
	FL_TRY(fl_store_sync(&round->run->store, err));
	return fl_state_begin(round->run->state, FL_STATE_WRITE, err);
}

static enum fl_code file_turns(struct round *round, struct fl_error *err)
{
	return fl_stage_file(&round->stage, round->run->plan->workflow, round->run->state,
			     round->number, fl_run_time(round->run), err);
}

static enum fl_code record_turns(void *context, struct fl_error *err)
{
	struct round *round = context;

	FL_TRY(begin_filing(round, err));
	return fl_run_commit(round->run, file_turns(round, err), err);
}

static size_t quorum_of(const struct round *round)
{
	return fl_plan_quorum(round->run->plan, round->stage.count);
}

static bool has_lost_sites(const struct fl_stage *stage)
{
	for (size_t i = 0; i < stage->count; i++)
		if (stage->turns[i].is_silent)
			return true;
	return false;
}

/* End the run here. The next term, which begins when it is started again, tries the rest anew. */
static enum fl_code halt(struct round *round, struct fl_error *err)
{
	const struct fl_stage *stage = &round->stage;
	struct fl_buffer why = { 0 };

	fl_run_record_next_term(&round->run->record);
	FL_TRY(record_turns(round, err));
	if (stage->is_closed)
		return fl_fail(err, FL_ELATER, "round %u: no site could reduce it", stage->round);
	fl_buffer_printf(&why, "%zu ok of the %zu needed", fl_stage_count(stage, FL_REPORT_OK),
			 quorum_of(round));
	if (fl_stage_count(stage, FL_REPORT_FAILED)) {
		fl_buffer_add_text(&why, "; failed: ");
		fl_stage_put_names(&why, stage, FL_REPORT_FAILED);
	}
	if (round->is_over && fl_stage_count(stage, FL_NO_REPORT)) {
		fl_buffer_add_text(&why, "; missing at the deadline: ");
		fl_stage_put_names(&why, stage, FL_NO_REPORT);
	}
	if (has_lost_sites(stage) && !round->run->plan->close.has_quorum)
		fl_buffer_add_text(&why, "; --quorum lets a round close without some");
	fl_error_set(err, FL_ELATER, "round %u: %s", stage->round, why.data);
	fl_buffer_free(&why);
	return fl_failure(err);
}

static bool uses_weights(const struct fl_plan *plan)
{
	return !(plan->workflow->traits & FL_HANDS_ON) && !plan->recipe.unweighted &&
	       plan->recipe.method.rule->traits & FL_RULE_WEIGHTED;
}

/* Beside a client of a thousand samples, one that forgot to count its own is all but left out. */
static void warn_of_unweighed(const struct round *round)
{
	const struct fl_stage *stage = &round->stage;
	struct fl_buffer names = { 0 };
	struct fl_name_summary summary = { &names };

	for (size_t i = 0; i < stage->count; i++)
		if (stage->turns[i].outcome == FL_REPORT_OK &&
		    isnan(fl_turn_weight(&stage->turns[i])))
			fl_name_summary_add(&summary, stage->turns[i].site);
	fl_name_summary_end(&summary);
	if (summary.count && summary.count < fl_stage_count(stage, FL_REPORT_OK))
		fl_warn(round->run->observer,
			"round %u: no samples or weight from %s, so the weight is 1", stage->round,
			names.data);
	fl_buffer_free(&names);
}

/* Such updates have no mean, and a round that was closed on them could never end. */
static void refuse_weightless(struct round *round)
{
	struct fl_turn *const turns = round->stage.turns, *const end = turns + round->stage.count;

	for (struct fl_turn *turn = turns; turn < end; turn++)
		if (turn->outcome == FL_REPORT_OK && fl_turn_model(turn).weight > 0)
			return;
	for (struct fl_turn *turn = turns; turn < end; turn++)
		if (turn->outcome == FL_REPORT_OK) {
			fl_turn_fail(turn, "its weight is 0, as are all the others");
			fl_warn(round->run->observer, "round %u: %s: %s", round->stage.round,
				turn->site, turn->reason);
		}
}

static enum fl_code close_round(struct round *round, struct fl_error *err)
{
	struct fl_run *run = round->run;
	const struct fl_close_options options = { true, 1, run->plan->close.fastest,
						  .is_serial = run->plan->workflow->traits &
							       FL_HANDS_ON };
	struct fl_round stored = { 0 };

	if (uses_weights(run->plan)) {
		warn_of_unweighed(round);
		refuse_weightless(round);
	}
	if (fl_stage_count(&round->stage, FL_REPORT_OK) < quorum_of(round))
		return halt(round, err);
	for (size_t i = 0; i < round->stage.count; i++)
		if (round->stage.turns[i].outcome == FL_NO_REPORT) {
			round->stage.turns[i].outcome = FL_REPORT_LATE;
			round->stage.turns[i].is_unrecorded = true;
		}
	FL_TRY(begin_filing(round, err));

	enum fl_code code = file_turns(round, err);

	if (code == FL_OK)
		code = fl_round_close(run->state, round->number, &options, fl_run_time(run),
				      &stored, err);
	code = fl_run_commit(run, code, err);
	if (code == FL_OK)
		fl_stage_load(&round->stage, &stored);
	fl_round_free(&stored);
	return code;
}

static bool has_unrecorded(const struct fl_stage *stage)
{
	for (size_t i = 0; i < stage->count; i++)
		if (stage->turns[i].is_unrecorded)
			return true;
	return false;
}

static enum fl_code train(struct round *round, const struct fl_agenda *agenda, struct fl_error *err)
{
	const struct fl_plan *plan = round->run->plan;
	const struct fl_runner *runner = round->run->runner;
	const size_t waiting = fl_stage_count(&round->stage, FL_NO_REPORT);
	/* The first to finish are the fastest only if all start together. */
	const bool is_a_race = plan->close.fastest && (!runner->width || runner->width >= waiting);
	const struct fl_wave wave = { &round->stage, round->deadline,
				      is_a_race ? FL_MAX(plan->close.fastest, quorum_of(round)) : 0,
				      record_turns, round };

	if (has_unrecorded(&round->stage)) /* What a task builds on is in the state first. */
		FL_TRY(record_turns(round, err));
	FL_TRY(fl_run_wave(round->run, &wave, agenda, err));
	round->is_over = fl_stage_count(&round->stage, FL_NO_REPORT) > waiting - agenda->count;
	return FL_OK;
}

static enum fl_code merge_here(struct round *round, const struct fl_task *task,
			       struct fl_error *err)
{
	const struct fl_run *run = round->run;
	const bool has_moments = run->plan->recipe.optimizer;
	const uint32_t done = run->record.done;
	char *before = has_moments && done ? fl_run_moments(run, done) : NULL;
	char *after = has_moments ? fl_run_moments(run, done + 1) : NULL;
	struct fl_turn *turn = &round->stage.turns[round->stage.count];
	const enum fl_code code = fl_reduce_updates(
		&(struct fl_task_reduction){ &run->store, task, before, after, run->observer },
		&turn->model, err);

	turn->outcome = FL_REPORT_OK;
	free(before);
	free(after);
	return code == FL_OK ? FL_OK : fl_fail_at(err, "round %u", round->stage.round);
}

static enum fl_code note_takeover(struct round *round, const struct fl_turn *failed,
				  struct fl_error *err)
{
	struct fl_run *run = round->run;
	struct fl_buffer fields = { 0 };

	FL_TRY(fl_state_begin(run->state, FL_STATE_WRITE, err));
	fl_put_u64(&fields, "round", round->stage.round);
	fl_put(&fields, "id", failed->site);
	fl_put(&fields, "status", "failed");
	fl_put_u64(&fields, "term", round->stage.term);
	fl_put(&fields, "reason", failed->reason);
	round->stage.term = ++run->record.term;
	round->stage.takeovers = ++run->record.takeovers;

	const enum fl_code code =
		fl_run_note(run->state, "aggregator", run->plan->name, &fields, err);

	fl_buffer_free(&fields);
	return fl_run_commit(run, code, err);
}

static enum fl_code merge_at_site(struct round *round, const struct fl_agenda *agenda,
				  struct fl_error *err)
{
	struct fl_run *run = round->run;
	struct fl_turn *turn = &round->stage.turns[round->stage.count];

	free(turn->site);
	turn->site = fl_strdup(agenda->tasks[0]->site);
	fl_set_id(run->record.aggregator, turn->site);
	FL_TRY(fl_run_save(run, err));
	turn->outcome = FL_NO_REPORT;
	FL_TRY(fl_run_wave(run, &(struct fl_wave){ &round->stage, fl_run_latest_deadline(run) },
			   agenda, err));
	if (turn->outcome == FL_NO_REPORT)
		fl_turn_fail(turn, FL_MISSED_DEADLINE);
	fl_set_id(run->record.aggregator, NULL);
	return turn->outcome == FL_REPORT_OK ? FL_OK : note_takeover(round, turn, err);
}

static enum fl_code finish_round(struct round *round, const struct fl_task_input *product,
				 struct fl_error *err)
{
	struct fl_run *run = round->run;
	struct fl_run_record *record = &run->record;

	if (run->plan->out && product->maker && run->runner->fetch)
		FL_TRY(run->runner->fetch(run->runner, product, err));
	FL_TRY(fl_store_sync(&run->store, err));
	/* The trainers measured the model that they were given. */
	fl_run_update_best(run, fl_entry_real(&run->state->tables, round_entry(round), "metric"));
	fl_set_id(record->previous, product->maker);
	fl_record_model(&record->model, product);
	record->takeovers = 0;
	record->done++;
	return FL_OK;
}

static bool can_reach_quorum(const struct round *round)
{
	const struct fl_stage *stage = &round->stage;

	return stage->count - fl_stage_count(stage, FL_REPORT_FAILED) >= quorum_of(round);
}

static enum fl_code take_step(struct round *round, const struct fl_agenda *agenda,
			      struct fl_error *err)
{
	if (!round->stage.is_closed)
		return agenda->count && !round->is_over && can_reach_quorum(round) ?
			       train(round, agenda, err) :
			       close_round(round, err);
	if (agenda->count)
		return agenda->tasks[0]->site ? merge_at_site(round, agenda, err) :
						merge_here(round, agenda->tasks[0], err);
	return *agenda->product.model.text ? finish_round(round, &agenda->product, err) :
					     halt(round, err);
}

enum fl_code fl_run_round(struct fl_run *run, struct fl_error *err)
{
	struct round round = { run };
	enum fl_code code = open_round(&round, err);

	while (code == FL_OK && run->record.done < round.stage.round) {
		struct fl_agenda agenda = { 0 };

		run->plan->workflow->next(run->plan, &round.stage, &agenda);
		code = take_step(&round, &agenda, err);
		fl_agenda_free(&agenda);
	}
	fl_stage_free(&round.stage);
	return code;
}
