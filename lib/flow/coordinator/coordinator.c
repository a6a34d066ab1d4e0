#include "flow/coordinator/coordinator.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "flow/coordinator/lock.h"
#include "flow/coordinator/run.h"
#include "flow/task/models.h"
#include "select/register.h"
#include "state/clients.h"

#define NEWCOMER_PATIENCE 30.0

double fl_run_time(const struct fl_run *run)
{
	return run->runner->is_virtual ? run->runner->now(run->runner) : fl_wall_clock();
}

enum fl_code fl_run_commit(struct fl_run *run, enum fl_code code, struct fl_error *err)
{
	if (run->runner->is_virtual)
		run->record.clock = fl_run_time(run);
	if (code == FL_OK)
		code = fl_run_record_store(&run->record, run->state, run->plan->name, err);
	return fl_state_end(run->state, code, err);
}

enum fl_code fl_run_save(struct fl_run *run, struct fl_error *err)
{
	FL_TRY(fl_state_begin(run->state, FL_STATE_WRITE, err));
	return fl_run_commit(run, FL_OK, err);
}

enum fl_code fl_run_prune(struct fl_run *run, struct fl_error *err)
{
	const struct fl_label kept[] = { run->record.model.label, run->record.best.label };
	const size_t count = *kept[1].text ? 2 : *kept[0].text ? 1 : 0;

	if (run->runner->retain)
		FL_TRY(run->runner->retain(run->runner, kept, count, err));
	return fl_store_prune(&run->store, kept, count, err);
}

/* Without a server, naming a site is enough to make it a client. */
static enum fl_code register_sites(struct fl_run *run, struct fl_error *err)
{
	const struct fl_names *sites = &run->plan->sites;
	struct fl_buffer rows = { 0 };
	enum fl_code code = FL_OK;

	for (size_t i = 0; i < sites->count && code == FL_OK; i++)
		if (fl_client_find(&run->state->tables, sites->items[i]) == FL_NO_CLIENT)
			code = fl_gather_client(
				&rows, &(struct fl_record){ 1, { { "id", sites->items[i] } } },
				err);
	if (code == FL_OK)
		code = fl_register(run->state, &rows, false, err);
	fl_buffer_free(&rows);
	return code;
}

static enum fl_code enrol(struct fl_run *run, const struct fl_label *first, struct fl_error *err)
{
	const bool sync = !(run->store.flags & FL_OUTPUT_NO_SYNC);

	FL_TRY(fl_lock_run(run->state->log.path, run->plan->name, &run->locks[0], err));
	FL_TRY(fl_run_record_open(&run->record, run->state, run->plan, first, err));
	FL_TRY(fl_make_folders(run->store.folder, sync, err));
	FL_TRY(fl_lock_out(run->context.folder, &run->locks[1], err));
	FL_TRY(fl_settings_store(run->state, &run->plan->select.assignments, err));
	return fl_plan_is_remote(run->plan) ? FL_OK : register_sites(run, err);
}

/* Without `first`, they are only to be scored. */
static enum fl_code look_at_models(const struct fl_plan *plan, struct fl_label *first,
				   struct fl_error *err)
{
	struct fl_label label;

	for (size_t i = 0; i < plan->models.count; i++)
		FL_TRY(fl_label_model(first ? first : &label, plan->models.items[i], err));
	return first ? fl_first_model_check(plan->models.items[0], &plan->recipe, err) : FL_OK;
}

static enum fl_code begin(struct fl_run *run, struct fl_error *err)
{
	const struct fl_plan *plan = run->plan;
	const bool has_first = plan->models.count && !(plan->workflow->traits & FL_ONLY_SCORES);
	const bool needs_registry = !fl_plan_is_remote(plan) && !plan->sites.count;
	struct fl_label first = { 0 };

	FL_TRY(look_at_models(plan, has_first ? &first : NULL, err));
	FL_TRY(fl_state_begin(run->state, needs_registry ? FL_STATE_WRITE : FL_STATE_CREATE, err));
	FL_TRY(fl_state_end(run->state, enrol(run, &first, err), err));
	run->context.token = run->record.token;
	run->context.clock = run->record.clock;
	if (has_first && !run->record.done)
		return fl_store_copy_in(&run->store, plan->models.items[0], &first, err);
	return FL_OK;
}

/* Tell fl-status how it ended. What is in memory may be ahead of the state, so it is not used. */
static enum fl_code note_end(struct fl_run *run, const struct fl_error *failure,
			     struct fl_error *err)
{
	struct fl_run_record *record = &run->record;

	FL_TRY(fl_state_begin(run->state, FL_STATE_WRITE, err));
	fl_run_record_load(record, &run->state->tables, run->plan->name);
	record->is_complete = !failure;
	snprintf(record->stopped, sizeof(record->stopped), "%s", failure ? failure->message : "");
	return fl_state_end(run->state,
			    fl_run_record_store(record, run->state, run->plan->name, err), err);
}

static enum fl_code work(struct fl_run *run, struct fl_error *err)
{
	/* A quorum is for sites that fail, not for one that was started a moment after the rest. */
	if (!run->record.done) {
		FL_TRY(fl_run_await_sites(run, &run->plan->sites, NEWCOMER_PATIENCE, err));
		FL_TRY(fl_run_await_sites(run, &run->plan->aggregators, NEWCOMER_PATIENCE, err));
	}
	return run->plan->workflow->traits & FL_ONLY_SCORES ? fl_run_matrix(run, err) :
							      fl_run_training(run, err);
}

static enum fl_code conduct(struct fl_run *run, const struct fl_coordinator_options *options,
			    struct fl_error *err)
{
	struct fl_error second;
	enum fl_code code =
		options->open_runner(options->context, &run->context, &run->runner, err);

	if (code == FL_OK) {
		run->runner->wake = options->stop;
		code = work(run, err);
		run->runner->free(run->runner);
	}
	if (code == FL_OK)
		return note_end(run, NULL, err);
	if (note_end(run, err, &second) != FL_OK && second.code != code)
		fl_warn(run->observer, "%s", second.message);
	return code;
}

enum fl_code fl_coordinate(const struct fl_coordinator_options *options, struct fl_error *err)
{
	const struct fl_plan *plan = options->plan;
	char *folder = plan->out ? fl_strdup(plan->out) :
				   fl_format("%s.%s.run", options->state->log.path, plan->name);
	char *models = fl_format("%s/.models/%s", folder, plan->name);
	struct fl_run run = {
		.plan = plan,
		.state = options->state,
		.observer = options->observer,
		.context = { plan, .store = &run.store, .folder = folder, .stop = options->stop },
		.store = { models, options->output_flags },
		.exported = fl_monotonic(),
		.locks = { -1, -1 },
	};

	fl_recipe_put(&run.recipe, &plan->recipe);

	enum fl_code code = begin(&run, err);

	if (code == FL_OK)
		code = conduct(&run, options, err);
	fl_close(&run.locks[1]);
	fl_close(&run.locks[0]);
	fl_buffer_free(&run.recipe);
	free(models);
	free(folder);
	return code;
}
