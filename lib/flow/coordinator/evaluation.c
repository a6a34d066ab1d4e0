#include "flow/coordinator/evaluation.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/output.h"
#include "flow/coordinator/cohort.h"
#include "flow/coordinator/task_batch.h"
#include "record/writer.h"
#include "select/metrics.h"
#include "state/entry.h"
#include "state/notes.h"

struct fl_evaluation {
	struct fl_round cohort; /* It owns the ids of sites that were drawn. */
	struct fl_names sites;
	char **silences; /* For each site: NULL, or why it is gone and not asked again. */
	struct fl_buffer lines; /* The table's cells so far, as records. */
	struct fl_buffer metrics; /* The keys of their other numbers, each with its NUL. */
	size_t gaps;
	bool lacks_quorum;
	const char *path, *owner; /* The model being scored is a file, or a site's own. */
};

void fl_evaluation_free(struct fl_evaluation *table)
{
	if (!table)
		return;
	for (size_t i = 0; i < table->sites.count; i++)
		free(table->silences[i]);
	free(table->silences);
	free(table->sites.items);
	fl_buffer_free(&table->lines);
	fl_buffer_free(&table->metrics);
	fl_round_free(&table->cohort);
	free(table);
}

/* Without a draw or a filter, each site of --sites gets its cells, even one that is not there. */
enum fl_code fl_step_select_scorers(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	const struct fl_plan *plan = run->plan;
	const bool takes_named = plan->sites.count && !plan->select.k && !plan->select.fraction &&
				 !plan->select.filter.condition_count;
	struct fl_evaluation *table = run->evaluation = fl_alloc(1, sizeof(*table));
	struct fl_select_options select = plan->select;

	select.is_dry_run = true;
	select.round = FL_ROUND_MAX; /* A fixed number, so that the draw is the same each time. */
	if (takes_named && !select.min)
		select.min = 1;
	FL_TRY(fl_run_select(run, select, 0, &table->cohort, err));
	for (size_t i = 0; i < (takes_named ? plan->sites.count : table->cohort.count); i++)
		fl_names_add(&table->sites,
			     takes_named ? plan->sites.items[i] : table->cohort.members[i].id);
	table->silences = fl_alloc(table->sites.count, sizeof(char *));
	fl_run_view_set_sites(&run->view, &table->sites);
	run->record.done = 0;
	run->record.rounds =
		(uint32_t)(plan->models.count + (plan->has_site_models ? table->sites.count : 0));
	return FL_OK;
}

/* What follows "cell " in the name of a cell's note. The caller frees it. */
static char *cell_name(const struct fl_run *run, const struct fl_turn *turn)
{
	const char *owner = run->evaluation->owner;
	char *model = owner ? fl_path_expand("site:{id}", "{id}", owner) :
			      fl_strdup(run->view.base.model.text);
	char *name = fl_format("%s %s %s", run->plan->name, model, turn->site);

	free(model);
	return name;
}

/* A recorded score is kept, unless it is known to be that of another model or other parameters. */
static void load_cell(struct fl_run *run, struct fl_turn *turn)
{
	struct fl_tables *tables = &run->state->tables;
	const struct fl_label *model = &run->view.base.model;
	char *name = cell_name(run, turn);
	const uint64_t entry = fl_note_about(tables, "cell", name);
	const char *report = fl_entry_get(tables, entry, "report");
	const char *params = fl_entry_get(tables, entry, "params");
	struct fl_record cell;

	fl_entry_load(tables, entry, &cell);
	if (fl_text_is(fl_entry_get(tables, entry, "status"), "ok") &&
	    fl_text_is(params ? params : "", fl_buffer_text(&run->plan->params)) &&
	    fl_label_get(&turn->model, &cell, "model") &&
	    (!*model->text || fl_text_is(model->text, turn->model.text))) {
		turn->outcome = FL_REPORT_OK;
		turn->report = report ? fl_strdup(report) : NULL;
	} else {
		turn->model = *model;
	}
	free(name);
}

static enum fl_code record_cell(const struct fl_run *run, struct fl_turn *turn,
				struct fl_error *err)
{
	struct fl_buffer fields = { 0 };
	char *name = cell_name(run, turn);

	turn->model = run->view.base.model;
	turn->is_unrecorded = false;
	fl_put(&fields, "status", fl_outcome_names[turn->outcome]);
	fl_put_label(&fields, "model", &turn->model);
	fl_put_given(&fields, "report", turn->report);
	fl_put_given(&fields, "reason", turn->reason);
	fl_put_given(&fields, "params", run->plan->params.data);

	const enum fl_code code = fl_run_note(run->state, "cell", name, &fields, err);

	fl_buffer_free(&fields);
	free(name);
	return code;
}

static enum fl_code record_cells(struct fl_run *run, struct fl_error *err)
{
	enum fl_code code = FL_OK;

	FL_TRY(fl_state_begin(run->state, FL_STATE_WRITE, err));
	for (size_t i = 0; i < run->view.count && code == FL_OK; i++)
		if (run->view.turns[i].is_unrecorded)
			code = record_cell(run, &run->view.turns[i], err);
	return fl_run_commit(run, code, err);
}

static void note_silence(char **silence, const struct fl_turn *turn)
{
	if (turn->is_silent && !*silence)
		*silence = fl_strdup(turn->reason);
}

/* Ask a site for its own model, and make that the base. If it gives none, *failure says why. */
static enum fl_code take_offer(struct fl_run *run, size_t site, char **failure,
			       struct fl_error *err)
{
	const struct fl_task task = { .action = FL_OFFER, .audience = FL_FOR_ALL };
	struct fl_evaluation *table = run->evaluation;
	const char *reason = table->silences[site];
	struct fl_run_view offer = { .round = run->view.round };
	enum fl_code code = FL_OK;

	fl_run_view_set_sites(&offer, &(struct fl_names){ &table->owner, 1 });
	if (!reason) {
		code = fl_run_outside_round(run, &offer, task, err);
		note_silence(&table->silences[site], &offer.turns[0]);
		reason = offer.turns[0].reason;
	}
	if (reason)
		*failure = fl_format("%s gave no model: %s", table->owner, reason);
	else
		run->view.base = (struct fl_task_input){ offer.turns[0].model, table->owner, 1 };
	fl_run_view_free(&offer);
	return code;
}

enum fl_code fl_step_open_scores(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	struct fl_evaluation *table = run->evaluation;
	struct fl_run_view *view = &run->view;
	const size_t owner = fl_names_find(&table->sites, step->owner);
	char *failure = NULL;

	table->path = step->path;
	table->owner = step->owner ? table->sites.items[owner] : NULL;
	run->record_turns = record_cells;
	fl_run_view_free(view);
	*view = (struct fl_run_view){ .round = run->record.done + 1, .base.weight = 1 };
	fl_run_view_set_sites(view, &table->sites);

	const enum fl_code code =
		table->path ? fl_store_import(&run->store, table->path, &view->base.model, err) :
			      take_offer(run, owner, &failure, err);

	view->deadline = fl_run_deadline(run);
	for (size_t i = 0; i < view->count && code == FL_OK; i++) {
		load_cell(run, &view->turns[i]);
		if (view->turns[i].outcome == FL_NO_REPORT && (failure || table->silences[i]))
			fl_turn_fail(&view->turns[i], failure ? failure : table->silences[i]);
	}
	free(failure);
	run->record.is_complete &= fl_run_view_count(view, FL_REPORT_OK) == view->count;
	return code == FL_OK ? fl_run_begin_term(run, view, err) : code;
}

/* Each number gets a column, but for the duration, which would make no two tables the same. */
static void put_scores(struct fl_evaluation *table, const char *report)
{
	static const char *const left_out[] = { "model", "site", "status", "xxh3", "duration" };
	struct fl_buffer copy = { 0 };
	struct fl_record record;

	fl_report_split(&record, &copy, report);
	for (size_t i = 0; i < FL_COUNT(left_out); i++)
		fl_record_remove(&record, left_out[i]);
	for (const struct fl_field *field = record.fields; field < record.fields + record.count;
	     field++)
		if (!isnan(fl_stored_real(field->value)))
			fl_buffer_add(&table->metrics, field->key, strlen(field->key) + 1);
	fl_put_record(&table->lines, &record);
	fl_buffer_free(&copy);
}

static void put_cells(struct fl_evaluation *table, const struct fl_run_view *view)
{
	struct fl_buffer *lines = &table->lines;
	char *model = table->owner ? fl_format("site:%s", table->owner) : fl_strdup(table->path);

	for (const struct fl_turn *turn = view->turns; turn < view->turns + view->count; turn++) {
		fl_put(lines, "model", model);
		fl_put(lines, "site", turn->site);
		fl_put(lines, "status", fl_outcome_names[turn->outcome]);
		if (*turn->model.text)
			fl_put_checksum(lines, "xxh3", fl_label_checksum(&turn->model));
		put_scores(table, turn->report);
		fl_put_given(lines, "reason", turn->reason);
		fl_put_end(lines);
	}
	free(model);
}

enum fl_code fl_step_close_scores(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	struct fl_evaluation *table = run->evaluation;
	struct fl_run_view *view = &run->view;
	const size_t ok = fl_run_view_count(view, FL_REPORT_OK);

	fl_turns_fail_missing(view->turns, view->turns + view->count);
	for (size_t i = 0; i < view->count; i++)
		note_silence(&table->silences[i], &view->turns[i]);
	run->record.done = view->round;
	view->round = 0;
	FL_TRY(record_cells(run, err));
	put_cells(table, view);
	table->gaps += view->count - ok;
	table->lacks_quorum |= ok < step->count;
	return fl_run_prune(run, err);
}

static enum fl_code write_table(const struct fl_run *run, const char *path, struct fl_error *err)
{
	static const char *const columns[] = { "model", "site",	  "status", "samples",
					       "loss",	"metric", "xxh3",   "reason" };
	const struct fl_buffer *metrics = &run->evaluation->metrics;
	char *text = NULL;
	size_t size = 0;
	FILE *stream = open_memstream(&text, &size);

	if (!stream)
		return fl_fail_errno(err, "%s", path);

	struct fl_writer *writer = fl_writer_new(stream, &(struct fl_listing){ FL_FORMAT_TSV });

	for (size_t i = 0; i < FL_COUNT(columns); i++)
		fl_writer_declare(writer, columns[i]);
	for (size_t at = 0; at < metrics->size; at += strlen(metrics->data + at) + 1)
		fl_writer_declare(writer, metrics->data + at);
	fl_writer_put_lines(writer, fl_buffer_text(&run->evaluation->lines));
	fl_writer_close(writer);

	const enum fl_code code = fclose(stream) != 0 ?
					  fl_fail_errno(err, "%s", path) :
					  fl_write_file(path, text, size, run->store.flags, err);

	free(text);
	return code;
}

enum fl_code fl_step_write_scores(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	const struct fl_evaluation *table = run->evaluation;
	char *path = fl_format("%s/evaluation.tsv", run->plan->out);
	enum fl_code code = write_table(run, path, err);

	run->has_ended = true;
	if (code == FL_OK && run->runner->finish)
		code = run->runner->finish(run->runner, false, err);
	if (code == FL_OK && table->lacks_quorum)
		code = fl_fail(err, FL_ELATER,
			       "%s: %zu of %zu cells are empty; the same command tries those again",
			       path, table->gaps, run->record.rounds * table->sites.count);
	free(path);
	return code;
}
