#include "flow/coordinator/run_record.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/memory.h"
#include "flow/workflow/workflow.h"
#include "state/notes.h"

static const char *const early_ends[] = { NULL, "patience", "after" };

void fl_set_id(char field[FL_ID_MAX + 1], const char *id)
{
	if (field != id)
		snprintf(field, FL_ID_MAX + 1, "%s", id ? id : "");
}

void fl_record_model(struct fl_recorded_model *recorded, const struct fl_task_input *model)
{
	recorded->label = model->model;
	fl_set_id(recorded->maker, model->maker);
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

uint32_t fl_stored_count(const struct fl_record *line, const char *key)
{
	const double value = fl_record_real(line, key);

	return value >= 0 && value <= UINT32_MAX ? (uint32_t)value : 0;
}

static uint64_t checksum_of(const char *text)
{
	uint64_t checksum;

	return text && fl_parse_checksum(text, &checksum) ? checksum : 0;
}

void fl_run_record_load(struct fl_run_record *record, struct fl_tables *tables, const char *run)
{
	const char *token = fl_entry_get(tables, fl_note_about(tables, "run", run), "token");
	struct fl_record line;

	fl_entry_load(tables, fl_note_about(tables, "progress", run), &line);

	const char *stopped = fl_record_get(&line, "stopped");

	*record = (struct fl_run_record){
		.token = checksum_of(token),
		.rounds = fl_stored_count(&line, "rounds"),
		.done = fl_stored_count(&line, "done"),
		.term = fl_stored_count(&line, "term"),
		.takeovers = fl_stored_count(&line, "takeovers"),
		.roles = checksum_of(fl_record_get(&line, "cast")),
		.params = checksum_of(fl_record_get(&line, "params")),
		.params_term = fl_stored_count(&line, "params_term"),
		.best_metric = fl_record_real(&line, "best_metric"),
		.best_round = fl_stored_count(&line, "best_round"),
		.patience = fl_stored_count(&line, "patience"),
		.scored = fl_stored_count(&line, "scored"),
		.delivered = fl_stored_count(&line, "delivered"),
		.clock = fmax(fl_record_real(&line, "clock"), 0),
		.ledger = checksum_of(fl_record_get(&line, "ledger")),
		.noise = fmax(fl_record_real(&line, "noise"), 0),
		.population = fl_stored_count(&line, "population"),
		.clip = fmax(fl_record_real(&line, "clip"), 0),
		.tasks = fl_stored_count(&line, "tasks"),
		.slots = fl_stored_count(&line, "slots"),
		.handout = checksum_of(fl_record_get(&line, "handout")),
		.outer_task = checksum_of(fl_record_get(&line, "outer_task")),
		.has_kept = fl_record_get(&line, "kept"),
		.is_complete = fl_record_get(&line, "complete"),
	};
	for (size_t i = 0; i < FL_COUNT(early_ends); i++)
		if (fl_text_is(fl_record_get(&line, "ended"), early_ends[i]))
			record->ended = (enum fl_early_end)i;
	fl_label_get(&record->model.label, &line, "model");
	fl_label_get(&record->best.label, &line, "best");
	fl_set_id(record->model.maker, fl_record_get(&line, "maker"));
	fl_set_id(record->best.maker, fl_record_get(&line, "best_maker"));
	fl_set_id(record->previous, fl_record_get(&line, "previous"));
	fl_set_id(record->aggregator, fl_record_get(&line, "aggregator"));
	snprintf(record->stopped, sizeof(record->stopped), "%s", stopped ? stopped : "");
}

enum fl_code fl_run_record_store(const struct fl_run_record *record, struct fl_state *state,
				 const char *run, struct fl_error *err)
{
	struct fl_buffer fields = { 0 };

	fl_put_u64(&fields, "done", record->done);
	fl_put_u64(&fields, "rounds", record->rounds);
	fl_put_u64(&fields, "term", record->term);
	fl_put_checksum(&fields, "cast", record->roles);
	fl_put_label(&fields, "model", &record->model.label);
	fl_put_given(&fields, "maker", record->model.maker);
	fl_put_given(&fields, "previous", record->previous);
	if (*record->best.label.text) {
		fl_put_label(&fields, "best", &record->best.label);
		fl_put_given(&fields, "best_maker", record->best.maker);
		fl_put_real(&fields, "best_metric", record->best_metric);
		fl_put_u64(&fields, "best_round", record->best_round);
	}
	fl_put_given(&fields, "aggregator", record->aggregator);
	fl_put_unless_zero(&fields, "takeovers", record->takeovers);
	fl_put_unless_zero(&fields, "scored", record->scored);
	fl_put_unless_zero(&fields, "delivered", record->delivered);
	fl_put_unless_zero(&fields, "clock", record->clock);
	if (record->params)
		fl_put_checksum(&fields, "params", record->params);
	fl_put_unless_zero(&fields, "params_term", record->params_term);
	fl_put_given(&fields, "kept", record->has_kept ? "yes" : NULL);
	fl_put_unless_zero(&fields, "patience", record->patience);
	fl_put_given(&fields, "ended", early_ends[record->ended]);
	if (record->ledger)
		fl_put_checksum(&fields, "ledger", record->ledger);
	fl_put_unless_zero(&fields, "noise", record->noise);
	fl_put_unless_zero(&fields, "population", record->population);
	fl_put_unless_zero(&fields, "clip", record->clip);
	fl_put_unless_zero(&fields, "tasks", record->tasks);
	fl_put_unless_zero(&fields, "slots", record->slots);
	if (record->handout)
		fl_put_checksum(&fields, "handout", record->handout);
	if (record->outer_task)
		fl_put_checksum(&fields, "outer_task", record->outer_task);
	fl_put_given(&fields, "stopped", record->stopped);
	fl_put_given(&fields, "complete", record->is_complete ? "yes" : NULL);

	const enum fl_code code = fl_run_note(state, "progress", run, &fields, err);

	fl_buffer_free(&fields);
	return code;
}

/* Fill `fixed` with what a run may not change. One of its values points into `recipe`, and one that
 * is empty is not stored. */
static void describe_run(struct fl_record *fixed, const struct fl_plan *plan,
			 const struct fl_label *first, struct fl_buffer *recipe)
{
	static const char *const directions[] = { "none", "min", "max" };

	fl_recipe_put(recipe, &plan->recipe);
	fl_put_given(recipe, "reduce", plan->hooks[FL_HOOK_REDUCE] ? "hook" : NULL);
	fl_put_given(recipe, "secure", plan->is_secure ? "yes" : NULL);
	fl_put_given(recipe, "sign", plan->signs ? "yes" : NULL);
	fl_put_given(recipe, "as-trainer", plan->output ? "yes" : NULL);
	fl_put_unless_zero(recipe, "epsilon", plan->budget.epsilon);
	fl_put_unless_zero(recipe, "delta", plan->budget.delta);
	fl_put_unless_zero(recipe, "sample-rate", plan->budget.sample_rate);
	fl_put_unless_zero(recipe, "population", plan->budget.population);
	fl_put_unless_zero(recipe, "clip-quantile", plan->budget.clip_quantile);
	*fixed = (struct fl_record){ 6,
				     { { "workflow", plan->workflow->name },
				       { "venue", fl_venue_names[plan->venue] },
				       { "model", *first->text ? first->text : "none" },
				       { "rule", recipe->data },
				       { "best", directions[plan->best] },
				       { "metric", plan->metric ? plan->metric : "" } } };
}

/* FL_EDATA at the first difference from what the state has. */
static enum fl_code compare_run(struct fl_state *state, const char *run,
				const struct fl_record *fixed, struct fl_error *err)
{
	const uint64_t entry = fl_note_about(&state->tables, "run", run);

	for (const struct fl_field *field = fixed->fields; field < fixed->fields + fixed->count;
	     field++) {
		const char *kept = fl_entry_get(&state->tables, entry, field->key);

		if (!fl_text_is(kept ? kept : "", field->value))
			return fl_fail(
				err, FL_EDATA,
				"%s: run %s began with the %s \"%s\", not \"%s\"; give another --run for a new one",
				state->log.path, run, field->key, kept ? kept : "", field->value);
	}
	return FL_OK;
}

/* The first release did not record the side files, so its runs take any. */
static enum fl_code compare_side_files(struct fl_state *state, const char *run,
				       const struct fl_label *first, struct fl_error *err)
{
	const char *kept = fl_entry_get(&state->tables, fl_note_about(&state->tables, "run", run),
					"model_side");

	if (!kept || checksum_of(kept) == fl_label_side(first))
		return FL_OK;
	return fl_fail(
		err, FL_EDATA,
		"%s: run %s began with other side files in its model, such as a config; give another --run for a new one",
		state->log.path, run);
}

/* Whether nothing has come of the run yet, so that a mistake in its options can be put right. */
static bool is_blank(const struct fl_run_record *record, struct fl_state *state, const char *run)
{
	const struct fl_round_row *row = fl_run_round_find(&state->tables, run, 1);
	struct fl_round round = { 0 };
	struct fl_error unused;
	const bool has_work = row && (fl_round_load(&round, state, row->number, &unused) != FL_OK ||
				      fl_round_tally(&round).outcomes[FL_REPORT_OK]);

	fl_round_free(&round);
	return !record->done && !record->handout && !has_work;
}

static enum fl_code begin_run(struct fl_run_record *record, struct fl_state *state, const char *run,
			      const struct fl_record *fixed, const struct fl_label *first,
			      struct fl_error *err)
{
	struct fl_buffer fields = { 0 };

	*record = (struct fl_run_record){ .term = record->term,
					  .model.label = *first,
					  .is_term_unused = true };
	if (getrandom(&record->token, sizeof(record->token), 0) != sizeof(record->token))
		return fl_fail_errno(err, "getrandom");
	for (size_t i = 0; i < fixed->count; i++)
		fl_put_given(&fields, fixed->fields[i].key, fixed->fields[i].value);
	fl_put_checksum(&fields, "token", record->token);
	if (*fl_label_extension(first) == '/')
		fl_put_checksum(&fields, "model_side", fl_label_side(first));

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

/* A plan without --deliver must keep the checksum that the first release stored for it. */
static uint64_t roles_checksum(const struct fl_plan *plan)
{
	const char *start = plan->start ? plan->start : "";
	uint64_t checksum = mix_names(plan->is_shuffled + 2 * plan->delivery, &plan->sites);

	checksum = mix_names(checksum, &plan->aggregators);
	checksum = mix_names(checksum, &plan->results_to);
	return fl_checksum(start, strlen(start), checksum);
}

enum fl_code fl_run_record_open(struct fl_run_record *record, struct fl_state *state,
				const struct fl_plan *plan, const struct fl_label *first,
				struct fl_error *err)
{
	struct fl_buffer recipe = { 0 };
	struct fl_record fixed;
	const uint64_t params = plan->params.size ? fl_hash_text(plan->params.data) : 0;
	const struct fl_label name = fl_label_short(first);

	describe_run(&fixed, plan, &name, &recipe);
	fl_run_record_load(record, &state->tables, plan->name);

	enum fl_code code = compare_run(state, plan->name, &fixed, err);

	if (code == FL_OK)
		code = compare_side_files(state, plan->name, first, err);
	if (code != FL_OK && is_blank(record, state, plan->name))
		code = begin_run(record, state, plan->name, &fixed, first, err);
	fl_buffer_free(&recipe);
	if (code == FL_OK && record->handout && !plan->is_unattended)
		return fl_fail(
			err, FL_EUSAGE,
			"run %s: the sites are carrying it; give --unattended to follow them, and --abort too to stop them",
			plan->name);
	if (record->ended && (plan->rounds > record->rounds || plan->patience != record->patience ||
			      (record->ended == FL_ENDED_BY_HOOK && !plan->hooks[FL_HOOK_AFTER]))) {
		record->ended = FL_NO_EARLY_END;
		record->is_complete = false;
	}
	if (record->is_complete && record->roles == roles_checksum(plan) &&
	    record->params == params && (!plan->rounds || plan->rounds == record->rounds))
		return code;
	/* With other sites, the same step is another task, and so it needs another name. */
	record->has_new_roles = record->roles != roles_checksum(plan);
	if (record->has_new_roles) {
		fl_run_record_next_term(record);
		record->delivered = 0;
	}
	record->roles = roles_checksum(plan);
	if (record->params != params) {
		fl_run_record_next_term(record);
		record->params = params;
		record->params_term = record->term;
	}
	record->rounds = plan->rounds;
	record->patience = plan->patience;
	record->is_complete = false;
	*record->stopped = '\0';
	return code == FL_OK ? fl_run_record_store(record, state, plan->name, err) : code;
}

enum fl_code fl_run_folder_store(struct fl_state *state, const char *run, const char *folder,
				 struct fl_error *err)
{
	char *parent = fl_path_parent(state->log.path);
	char *home = realpath(parent, NULL), *whole = realpath(folder, NULL);
	struct fl_buffer fields = { 0 };
	enum fl_code code = home && whole ? FL_OK : fl_fail_errno(err, "%s", folder);

	if (code == FL_OK) {
		const char *rest = fl_path_is_within(whole, home) ? whole + strlen(home) : NULL;

		fl_put(&fields, "path", !rest ? whole : *rest ? rest + 1 : ".");
		code = fl_run_note(state, "folder", run, &fields, err);
	}
	fl_buffer_free(&fields);
	free(parent);
	free(home);
	free(whole);
	return code;
}

const char *fl_run_folder_find(struct fl_tables *tables, const char *run)
{
	return fl_entry_get(tables, fl_note_about(tables, "folder", run), "path");
}

const char *fl_run_of_note(struct fl_tables *tables, uint32_t place)
{
	const char *name = fl_entry_get(tables, fl_note_at(tables, place), "name");

	return fl_text_starts(name, "run ") ? name + strlen("run ") : NULL;
}
