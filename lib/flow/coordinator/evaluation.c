/* A run that scores: every site with every model. Each cell is a note in the state, so a run that
 * is repeated fills only the gaps. */
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/output.h"
#include "flow/coordinator/run.h"
#include "record/writer.h"
#include "state/entry.h"

struct matrix {
	struct fl_run *run;
	struct fl_names sites;
	char **silences; /* By site: why it is gone, or NULL. It is not asked again. */
	struct fl_buffer lines;
	size_t gaps;
	bool lacks_quorum;

	/* The model in hand. */
	struct fl_stage stage;
	const char *path, *owner; /* One of them. */
};

/* What follows "cell " in its note's name. The caller frees it. */
static char *cell_name(const struct matrix *matrix, const struct fl_turn *turn)
{
	char *model = matrix->owner ? fl_path_expand("site:{id}", "{id}", matrix->owner) :
				      fl_strdup(matrix->stage.base.model.text);
	char *name = fl_format("%s %s %s", matrix->run->plan->name, model, turn->site);

	free(model);
	return name;
}

/* A score stands unless it is known to be of another model. */
static void load_cell(struct matrix *matrix, struct fl_turn *turn)
{
	struct fl_tables *tables = &matrix->run->state->tables;
	const struct fl_label *model = &matrix->stage.base.model;
	char *name = cell_name(matrix, turn);
	const uint64_t entry = fl_run_note_find(tables, "cell", name);
	const char *report = fl_entry_get(tables, entry, "report");

	if (fl_text_is(fl_entry_get(tables, entry, "status"), "ok") &&
	    fl_label_parse(&turn->model, fl_entry_get(tables, entry, "model")) &&
	    (!*model->text || fl_text_is(model->text, turn->model.text))) {
		turn->outcome = FL_REPORT_OK;
		turn->report = report ? fl_strdup(report) : NULL;
	} else {
		turn->model = *model;
	}
	free(name);
}

static enum fl_code file_cell(const struct matrix *matrix, struct fl_turn *turn,
			      struct fl_error *err)
{
	struct fl_buffer fields = { 0 };
	char *name = cell_name(matrix, turn);

	turn->model = matrix->stage.base.model;
	turn->is_unrecorded = false;
	fl_put(&fields, "status", fl_outcome_names[turn->outcome]);
	fl_put_given(&fields, "model", turn->model.text);
	fl_put_given(&fields, "report", turn->report);
	fl_put_given(&fields, "reason", turn->reason);

	const enum fl_code code = fl_run_note(matrix->run->state, "cell", name, &fields, err);

	fl_buffer_free(&fields);
	free(name);
	return code;
}

static enum fl_code record_cells(void *context, struct fl_error *err)
{
	struct matrix *matrix = context;
	enum fl_code code = FL_OK;

	FL_TRY(fl_state_begin(matrix->run->state, FL_STATE_WRITE, err));
	for (size_t i = 0; i < matrix->stage.count && code == FL_OK; i++)
		if (matrix->stage.turns[i].is_unrecorded)
			code = file_cell(matrix, &matrix->stage.turns[i], err);
	return fl_run_commit(matrix->run, code, err);
}

static void note_silence(struct matrix *matrix, const struct fl_turn *turn)
{
	char **silence = turn->is_silent ?
				 &matrix->silences[fl_names_find(&matrix->sites, turn->site)] :
				 NULL;

	if (silence && !*silence)
		*silence = fl_strdup(turn->reason);
}

/* Make the owner's model the base. If it gives none, *excuse says why. */
static enum fl_code take_offer(struct matrix *matrix, char **excuse, struct fl_error *err)
{
	const struct fl_task task = { .action = FL_OFFER, .audience = FL_FOR_ALL };
	const char *reason = matrix->silences[fl_names_find(&matrix->sites, matrix->owner)];
	struct fl_stage offer = { .round = matrix->stage.round };
	enum fl_code code = FL_OK;

	fl_stage_cast(&offer, &(struct fl_names){ &matrix->owner, 1 });
	if (!reason) {
		code = fl_run_outside_round(matrix->run, &offer, task, err);
		note_silence(matrix, &offer.turns[0]);
		reason = offer.turns[0].reason;
	}
	if (reason)
		*excuse = fl_format("%s gave no model: %s", matrix->owner, reason);
	else
		matrix->stage.base =
			(struct fl_task_input){ offer.turns[0].model, matrix->owner, 1 };
	fl_stage_free(&offer);
	return code;
}

static enum fl_code fill_gaps(struct matrix *matrix, const char *excuse, struct fl_error *err)
{
	struct fl_run *run = matrix->run;
	struct fl_stage *stage = &matrix->stage;
	const struct fl_wave wave = { stage, fl_run_deadline(run), 0, record_cells, matrix };
	struct fl_agenda agenda = { 0 };

	for (size_t i = 0; i < stage->count; i++) {
		load_cell(matrix, &stage->turns[i]);
		if (stage->turns[i].outcome == FL_NO_REPORT && (excuse || matrix->silences[i]))
			fl_turn_fail(&stage->turns[i], excuse ? excuse : matrix->silences[i]);
	}
	FL_TRY(fl_run_begin_term(run, stage, err));
	run->plan->workflow->next(run->plan, stage, &agenda);

	const enum fl_code code = fl_run_wave(run, &wave, &agenda, err);

	fl_agenda_free(&agenda);
	FL_TRY(code);
	for (size_t i = 0; i < stage->count; i++) {
		if (stage->turns[i].outcome == FL_NO_REPORT)
			fl_turn_fail(&stage->turns[i], FL_MISSED_DEADLINE);
		note_silence(matrix, &stage->turns[i]);
	}
	run->record.done = stage->round;
	return record_cells(matrix, err);
}

static void put_cells(struct matrix *matrix)
{
	const struct fl_stage *stage = &matrix->stage;
	const size_t ok = fl_stage_count(stage, FL_REPORT_OK);
	struct fl_buffer *lines = &matrix->lines;
	char *model = matrix->owner ? fl_format("site:%s", matrix->owner) : fl_strdup(matrix->path);

	for (const struct fl_turn *turn = stage->turns; turn < stage->turns + stage->count;
	     turn++) {
		fl_put(lines, "model", model);
		fl_put(lines, "site", turn->site);
		fl_put(lines, "status", fl_outcome_names[turn->outcome]);
		if (*turn->model.text)
			fl_put_checksum(lines, "xxh3", fl_label_checksum(&turn->model));
		if (turn->report)
			fl_buffer_printf(lines, " %s", turn->report);
		fl_put_given(lines, "reason", turn->reason);
		fl_put_end(lines);
	}
	matrix->gaps += stage->count - ok;
	matrix->lacks_quorum |= ok < fl_plan_quorum(matrix->run->plan, stage->count);
	free(model);
}

/* The model at `path`, or with NULL the one that `owner` offers. */
static enum fl_code score_model(struct matrix *matrix, uint32_t round, const char *path,
				const char *owner, struct fl_error *err)
{
	char *excuse = NULL;

	matrix->path = path;
	matrix->owner = owner;
	matrix->stage = (struct fl_stage){ .round = round, .base.weight = 1 };
	fl_stage_cast(&matrix->stage, &matrix->sites);

	enum fl_code code = matrix->path ? fl_store_import(&matrix->run->store, matrix->path,
							   &matrix->stage.base.model, err) :
					   take_offer(matrix, &excuse, err);

	if (code == FL_OK)
		code = fill_gaps(matrix, excuse, err);
	if (code == FL_OK)
		put_cells(matrix);
	free(excuse);
	fl_stage_free(&matrix->stage);
	return code == FL_OK ? fl_run_prune(matrix->run, err) : code;
}

static enum fl_code write_table(const struct matrix *matrix, const char *path, struct fl_error *err)
{
	static const struct fl_listing listing = {
		FL_FORMAT_TSV, "model,site,status,samples,loss,metric,xxh3,reason", true
	};
	char *text = NULL;
	size_t size = 0;
	FILE *stream = open_memstream(&text, &size);

	if (!stream)
		return fl_fail_errno(err, "%s", path);

	struct fl_writer *writer = fl_writer_new(stream, &listing);

	fl_writer_put_lines(writer, fl_buffer_text(&matrix->lines));
	fl_writer_close(writer);

	const enum fl_code code =
		fclose(stream) != 0 ?
			fl_fail_errno(err, "%s", path) :
			fl_write_file(path, text, size, matrix->run->store.flags, err);

	free(text);
	return code;
}

static enum fl_code score_all(struct matrix *matrix, const char *table, struct fl_error *err)
{
	struct fl_run *run = matrix->run;
	const size_t sites = matrix->sites.count;
	uint32_t round = 0;

	run->record.done = 0;
	run->record.rounds =
		(uint32_t)(run->plan->models.count + (run->plan->has_site_models ? sites : 0));
	for (size_t i = 0; i < run->plan->models.count; i++)
		FL_TRY(score_model(matrix, ++round, run->plan->models.items[i], NULL, err));
	for (size_t i = 0; run->plan->has_site_models && i < sites; i++)
		FL_TRY(score_model(matrix, ++round, NULL, matrix->sites.items[i], err));
	FL_TRY(write_table(matrix, table, err));
	if (run->runner->finish)
		FL_TRY(run->runner->finish(run->runner, err));
	if (matrix->lacks_quorum)
		return fl_fail(err, FL_ELATER,
			       "%s: %zu of %zu cells are empty; the same command tries those again",
			       table, matrix->gaps, run->record.rounds * sites);
	return FL_OK;
}

/* A site that is named has its cells, be it there or not. */
static enum fl_code find_sites(struct fl_run *run, struct fl_round *cohort, struct fl_names *sites,
			       struct fl_error *err)
{
	const struct fl_plan *plan = run->plan;
	const bool takes_named = plan->sites.count && !plan->select.k && !plan->select.fraction &&
				 !plan->select.filter.condition_count;
	struct fl_select_options select = plan->select;

	select.is_dry_run = true;
	select.round = FL_ROUND_MAX; /* Not the next one, so that the draw is the same each time. */
	if (takes_named && !select.min)
		select.min = 1;
	FL_TRY(fl_run_select(run, select, cohort, err));
	for (size_t i = 0; i < (takes_named ? plan->sites.count : cohort->count); i++)
		fl_names_add(sites, takes_named ? plan->sites.items[i] : cohort->members[i].id);
	return FL_OK;
}

enum fl_code fl_run_matrix(struct fl_run *run, struct fl_error *err)
{
	struct matrix matrix = { run };
	struct fl_round cohort;
	char *table = fl_format("%s/evaluation.tsv", run->plan->out);
	enum fl_code code = find_sites(run, &cohort, &matrix.sites, err);

	matrix.silences = fl_alloc(matrix.sites.count, sizeof(char *));
	if (code == FL_OK)
		code = score_all(&matrix, table, err);
	for (size_t i = 0; i < matrix.sites.count; i++)
		free(matrix.silences[i]);
	free(matrix.silences);
	free(matrix.sites.items);
	fl_buffer_free(&matrix.lines);
	fl_round_free(&cohort);
	free(table);
	return code;
}
