#include "flow/coordinator/run_record.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "flow/workflow/workflow.h"
#include "state/notes.h"

void fl_set_id(char field[FL_ID_MAX + 1], const char *id)
{
	if (field != id)
		snprintf(field, FL_ID_MAX + 1, "%s", id ? id : "");
}

void fl_hold(struct fl_held_model *held, const struct fl_task_input *model)
{
	held->label = model->model;
	fl_set_id(held->maker, model->maker);
}

uint64_t fl_run_note_find(struct fl_tables *tables, const char *kind, const char *run)
{
	char *name = fl_format("%s %s", kind, run);
	const uint64_t entry = fl_note_find(tables, name);

	free(name);
	return entry;
}

enum fl_code fl_run_note(struct fl_state *state, const char *kind, const char *run,
			 const struct fl_buffer *fields, struct fl_error *err)
{
	char *name = fl_format("%s %s", kind, run);
	const enum fl_code code = fl_state_note(state, name, fl_buffer_text(fields), err);

	free(name);
	return code;
}

char *fl_run_round_key(const char *run, uint32_t number)
{
	return fl_format("%s/%u", run, number);
}

const struct fl_round_row *fl_run_round_find(struct fl_tables *tables, const char *run,
					     uint32_t number)
{
	char *key = fl_run_round_key(run, number);
	const struct fl_round_row *row = fl_round_find_key(tables, key);

	free(key);
	return row;
}

static uint32_t count_of(const struct fl_record *record, const char *key)
{
	const double value = fl_stored_real(fl_record_get(record, key));

	return value >= 0 && value <= UINT32_MAX ? (uint32_t)value : 0;
}

static uint64_t checksum_of(const char *text)
{
	uint64_t checksum;

	return text && fl_parse_checksum(text, &checksum) ? checksum : 0;
}

void fl_journal_load(struct fl_journal *journal, struct fl_tables *tables, const char *run)
{
	const char *token = fl_entry_get(tables, fl_run_note_find(tables, "run", run), "token");
	struct fl_record record;

	fl_entry_load(tables, fl_run_note_find(tables, "progress", run), &record);

	const char *stopped = fl_record_get(&record, "stopped");

	*journal = (struct fl_journal){
		.token = checksum_of(token),
		.rounds = count_of(&record, "rounds"),
		.done = count_of(&record, "done"),
		.term = count_of(&record, "term"),
		.takeovers = count_of(&record, "takeovers"),
		.cast = checksum_of(fl_record_get(&record, "cast")),
		.best_metric = fl_stored_real(fl_record_get(&record, "best_metric")),
		.best_round = count_of(&record, "best_round"),
		.scored = count_of(&record, "scored"),
		.delivered = count_of(&record, "delivered"),
		.clock = fmax(fl_stored_real(fl_record_get(&record, "clock")), 0),
		.is_complete = fl_record_get(&record, "complete"),
	};
	fl_label_parse(&journal->model.label, fl_record_get(&record, "model"));
	fl_label_parse(&journal->best.label, fl_record_get(&record, "best"));
	fl_set_id(journal->model.maker, fl_record_get(&record, "maker"));
	fl_set_id(journal->best.maker, fl_record_get(&record, "best_maker"));
	fl_set_id(journal->previous, fl_record_get(&record, "previous"));
	fl_set_id(journal->aggregator, fl_record_get(&record, "aggregator"));
	snprintf(journal->stopped, sizeof(journal->stopped), "%s", stopped ? stopped : "");
}

static void put_unless_zero(struct fl_buffer *fields, const char *key, double value)
{
	if (value != 0)
		fl_put_real(fields, key, value);
}

enum fl_code fl_journal_store(const struct fl_journal *journal, struct fl_state *state,
			      const char *run, struct fl_error *err)
{
	struct fl_buffer fields = { 0 };

	fl_put_u64(&fields, "done", journal->done);
	fl_put_u64(&fields, "rounds", journal->rounds);
	fl_put_u64(&fields, "term", journal->term);
	fl_put_checksum(&fields, "cast", journal->cast);
	fl_put_given(&fields, "model", journal->model.label.text);
	fl_put_given(&fields, "maker", journal->model.maker);
	fl_put_given(&fields, "previous", journal->previous);
	if (*journal->best.label.text) {
		fl_put(&fields, "best", journal->best.label.text);
		fl_put_given(&fields, "best_maker", journal->best.maker);
		fl_put_real(&fields, "best_metric", journal->best_metric);
		fl_put_u64(&fields, "best_round", journal->best_round);
	}
	fl_put_given(&fields, "aggregator", journal->aggregator);
	put_unless_zero(&fields, "takeovers", journal->takeovers);
	put_unless_zero(&fields, "scored", journal->scored);
	put_unless_zero(&fields, "delivered", journal->delivered);
	put_unless_zero(&fields, "clock", journal->clock);
	fl_put_given(&fields, "stopped", journal->stopped);
	fl_put_given(&fields, "complete", journal->is_complete ? "yes" : NULL);

	const enum fl_code code = fl_run_note(state, "progress", run, &fields, err);

	fl_buffer_free(&fields);
	return code;
}

/* What a run may not change. `recipe` is room for a value. */
static void describe_run(struct fl_record *fixed, const struct fl_plan *plan,
			 const struct fl_label *first, struct fl_buffer *recipe)
{
	static const char *const venues[] = { "local", "simulated", "server", "private" };
	static const char *const directions[] = { "none", "min", "max" };

	fl_recipe_put(recipe, &plan->recipe);
	*fixed = (struct fl_record){ 5,
				     { { "workflow", plan->workflow->name },
				       { "venue", venues[plan->venue] },
				       { "model", *first->text ? first->text : "none" },
				       { "rule", recipe->data },
				       { "best", directions[plan->best] } } };
}

/* FL_EDATA at the first difference from what the state has. */
static enum fl_code compare_run(struct fl_state *state, const char *run,
				const struct fl_record *fixed, struct fl_error *err)
{
	const uint64_t entry = fl_run_note_find(&state->tables, "run", run);

	for (const struct fl_field *field = fixed->fields; field < fixed->fields + fixed->count;
	     field++) {
		const char *kept = fl_entry_get(&state->tables, entry, field->key);

		if (!fl_text_is(kept, field->value))
			return fl_fail(
				err, FL_EDATA,
				"%s: run %s began with the %s \"%s\", not \"%s\"; give another --run for a new one",
				state->log.path, run, field->key, kept ? kept : "", field->value);
	}
	return FL_OK;
}

/* Whether nothing has come of the run yet, so that a mistake in its options can be put right. */
static bool is_blank(const struct fl_journal *journal, struct fl_state *state, const char *run)
{
	const struct fl_round_row *row = fl_run_round_find(&state->tables, run, 1);
	struct fl_round round = { 0 };
	struct fl_error unused;
	const bool has_work = row && (fl_round_load(&round, state, row->number, &unused) != FL_OK ||
				      fl_round_tally(&round).outcomes[FL_REPORT_OK]);

	fl_round_free(&round);
	return !journal->done && !has_work;
}

static enum fl_code begin_run(struct fl_journal *journal, struct fl_state *state, const char *run,
			      const struct fl_record *fixed, struct fl_error *err)
{
	struct fl_buffer fields = { 0 };

	*journal = (struct fl_journal){ .term = journal->term };
	if (getrandom(&journal->token, sizeof(journal->token), 0) != sizeof(journal->token))
		return fl_fail_errno(err, "getrandom");
	fl_put_record(&fields, fixed);
	fl_put_checksum(&fields, "token", journal->token);

	const enum fl_code code = fl_run_note(state, "run", run, &fields, err);

	fl_buffer_free(&fields);
	return code;
}

static uint64_t mix_names(uint64_t checksum, const struct fl_names *names)
{
	for (size_t i = 0; i < names->count; i++)
		checksum = fl_checksum(names->items[i], strlen(names->items[i]), checksum);
	return checksum + 1;
}

static uint64_t cast_of(const struct fl_plan *plan)
{
	const char *start = plan->start ? plan->start : "";
	uint64_t checksum = mix_names(plan->is_shuffled, &plan->sites);

	checksum = mix_names(checksum, &plan->aggregators);
	checksum = mix_names(checksum, &plan->results_to);
	return fl_checksum(start, strlen(start), checksum);
}

enum fl_code fl_journal_open(struct fl_journal *journal, struct fl_state *state,
			     const struct fl_plan *plan, const struct fl_label *first,
			     struct fl_error *err)
{
	struct fl_buffer recipe = { 0 };
	struct fl_record fixed;

	describe_run(&fixed, plan, first, &recipe);
	fl_journal_load(journal, &state->tables, plan->name);

	enum fl_code code = compare_run(state, plan->name, &fixed, err);

	if (code != FL_OK && is_blank(journal, state, plan->name)) {
		code = begin_run(journal, state, plan->name, &fixed, err);
		journal->model.label = *first;
	}
	fl_buffer_free(&recipe);
	/* With other sites a step may mean another task, which must have another name. */
	if (journal->cast != cast_of(plan)) {
		fl_journal_next_term(journal);
		journal->delivered = 0;
	}
	journal->cast = cast_of(plan);
	journal->rounds = plan->rounds;
	journal->is_complete = false;
	*journal->stopped = '\0';
	return code == FL_OK ? fl_journal_store(journal, state, plan->name, err) : code;
}
