#include "flow/coordinator/delivery.h"

#include <stdlib.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "base/name_summary.h"
#include "flow/coordinator/site_list.h"
#include "flow/coordinator/task_batch.h"
#include "select/settings.h"
#include "state/clients.h"

static enum fl_code put_outsiders(struct fl_buffer *text, const struct fl_run *run,
				  const struct fl_buffer *ids, struct fl_error *err)
{
	struct fl_settings settings;
	const struct fl_view view = { &run->state->tables, &settings, fl_run_time(run) };
	struct fl_filter filter = run->plan->select.filter;
	struct fl_name_summary summary = { text };
	struct fl_census census = { 0 };

	filter.allows_unknown_keys = true;
	FL_TRY(fl_settings_load(&settings, view.tables, NULL, err));

	const enum fl_code code = fl_census_take(&census, &view, &filter, err);

	for (size_t at = 0; at < ids->size && code == FL_OK; at += strlen(ids->data + at) + 1) {
		const uint32_t client = fl_client_find(view.tables, ids->data + at);

		if (client == FL_NO_CLIENT || !(census.statuses[client] & FL_WANTED))
			fl_name_summary_add(&summary, ids->data + at);
	}
	fl_name_summary_end(&summary);
	free(census.statuses);
	return code;
}

enum fl_code fl_run_warn_of_outsiders(struct fl_run *run, struct fl_error *err)
{
	const struct fl_plan *plan = run->plan;
	struct fl_buffer ids = { 0 }, names = { 0 };

	if (!fl_plan_is_remote(plan) || !plan->select.filter.condition_count ||
	    plan->results_to.count || plan->delivery)
		return FL_OK;

	enum fl_code code = fl_run_list_sites(run, &ids, err);

	if (code == FL_OK && (code = fl_state_begin(run->state, FL_STATE_READ, err)) == FL_OK)
		code = fl_state_end(run->state, put_outsiders(&names, run, &ids, err), err);
	if (code == FL_OK && names.size && run->outsiders != fl_hash_text(names.data))
		fl_warn(run->observer,
			"run %s: its results go to %s too, which --where leaves out; --deliver participants prevents that, and --deliver all allows it",
			plan->name, names.data);
	run->outsiders = fl_hash_text(names.data);
	fl_buffer_free(&ids);
	fl_buffer_free(&names);
	return code;
}

/* Append the registered sites whose update counted in a round, each with a NUL. */
static enum fl_code list_participants(struct fl_run *run, struct fl_buffer *ids,
				      struct fl_error *err)
{
	struct fl_tables *tables = &run->state->tables;
	bool *is_listed = fl_alloc(fl_client_end(tables), sizeof(bool));
	enum fl_code code = FL_OK;

	for (uint32_t number = 1; number <= run->record.done && code == FL_OK; number++) {
		const struct fl_round_row *row = fl_run_round_find(tables, run->plan->name, number);
		struct fl_round round = { 0 };

		if (row && !row->is_compacted)
			code = fl_round_load(&round, run->state, row->number, err);
		for (size_t i = 0; i < round.count; i++) {
			const char *id = round.members[i].id;
			const uint32_t client = fl_client_find(tables, id);

			if (round.members[i].outcome != FL_REPORT_OK || client == FL_NO_CLIENT ||
			    is_listed[client])
				continue;
			is_listed[client] = true;
			fl_buffer_add(ids, id, strlen(id) + 1);
		}
		fl_round_free(&round);
	}
	free(is_listed);
	return code;
}

static enum fl_code list_recipients(struct fl_run *run, struct fl_buffer *ids, struct fl_error *err)
{
	if (run->plan->delivery == FL_DELIVER_NONE)
		return FL_OK;
	if (run->plan->delivery == FL_DELIVER_PARTICIPANTS)
		return list_participants(run, ids, err);
	FL_TRY(fl_run_warn_of_outsiders(run, err));
	return fl_run_list_sites(run, ids, err);
}

enum fl_code fl_run_end_at_server(struct fl_run *run, struct fl_error *err)
{
	return run->runner->finish(run->runner, !run->plan->out || fl_run_has_next_round(run), err);
}

/* A site that refuses the results has had its warning, and is no failure of the run. */
enum fl_code fl_run_deliver(struct fl_run *run, struct fl_error *err)
{
	const struct fl_task_input models[] = { fl_recorded_input(&run->record.model),
						fl_recorded_input(&run->record.best) };
	const struct fl_task task = { .action = FL_KEEP,
				      .inputs = models,
				      .input_count = *models[1].model.text ? 2 : 1 };
	struct fl_run_view view = { .round = run->record.done };
	struct fl_buffer ids = { 0 };
	struct fl_names listed = { 0 };
	enum fl_code code = list_recipients(run, &ids, err);

	fl_names_split(&listed, &ids);
	fl_run_view_set_sites(&view,
			      run->plan->results_to.count ? &run->plan->results_to : &listed);
	if (code == FL_OK)
		code = fl_run_outside_round(run, &view, task, err);
	if (code == FL_OK)
		code = fl_run_end_at_server(run, err);
	if (code == FL_OK && fl_run_view_count(&view, FL_REPORT_OK) == view.count) {
		run->record.delivered = run->record.done;
		run->record.is_complete = false;
	}
	for (const struct fl_turn *turn = view.turns;
	     turn < view.turns + view.count && code == FL_OK; turn++)
		if (turn->outcome != FL_REPORT_OK && !turn->is_silent && !turn->is_refused &&
		    !fl_text_is(turn->reason, FL_MISSED_DEADLINE))
			code = fl_fail(
				err, FL_ELATER,
				"run %s: its rounds are done, but %s could not keep the result; the same command tries again",
				run->plan->name, turn->site);
	fl_run_view_free(&view);
	free(listed.items);
	fl_buffer_free(&ids);
	return code;
}
