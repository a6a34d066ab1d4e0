#include "flow/coordinator/async/unattended.h"

#include <math.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/clock.h"
#include "base/memory.h"
#include "flow/coordinator/cohort.h"
#include "flow/coordinator/delivery.h"
#include "flow/coordinator/outputs.h"
#include "flow/coordinator/redo.h"
#include "flow/coordinator/site_list.h"
#include "flow/coordinator/turns.h"
#include "flow/runner/follower.h"
#include "flow/task/params.h"
#include "flow/workflow/unattended.h"
#include "state/clients.h"

/* A checksum of the options that a later start may change, and that the sites must know. */
static uint64_t options_checksum(const struct fl_run *run)
{
	const struct fl_plan *plan = run->plan;
	const double numbers[] = { plan->rounds, plan->close.quorum, plan->time_limit,
				   plan->select.task_time };

	return fl_checksum(numbers, sizeof(numbers), run->record.roles ^ run->record.params);
}

/* Give the view a turn for each site that is eligible now, once there are enough, and the seed. */
static enum fl_code find_cohort(struct fl_run *run, struct fl_run_view *view, struct fl_error *err)
{
	struct fl_select_options select = run->plan->select;
	struct fl_settings settings;
	struct fl_round cohort;

	select.is_dry_run = true;

	const enum fl_code code = fl_run_select(run, select, 0, &cohort, err);

	if (code == FL_OK)
		fl_turns_load(view, &cohort);
	fl_round_free(&cohort);
	FL_TRY(code);
	FL_TRY(fl_unattended_check_size(run->plan, view->count, run->plan->rounds - view->done,
					err));
	FL_TRY(fl_settings_load(&settings, &run->state->tables, &select.assignments, err));
	view->seed = select.has_seed ? select.seed : settings.seed;
	return run->record.has_kept ? fl_turns_find_kept(view, run->state, run->plan->name, err) :
				      FL_OK;
}

/* Pruning takes an earlier handout off the server. The new one is recorded before it goes there, so
 * that the sites never follow one that the state does not know. */
static enum fl_code hand_out(struct fl_run *run, struct fl_run_view *view, struct fl_buffer *text,
			     struct fl_error *err)
{
	struct fl_model_digest digest;

	FL_TRY(find_cohort(run, view, err));
	FL_TRY(fl_run_warn_of_outsiders(run, err));
	FL_TRY(fl_run_abandon_round(run, err));
	FL_TRY(fl_run_prune(run, err));
	if (fl_store_has(&run->store, &view->base.model)) {
		FL_TRY(fl_digest_stored(&run->history.digests, &run->store, &view->base.model,
					&digest, err));
		view->base = (struct fl_task_input){ view->base.model, .sha256 = digest.sha256 };
	}
	fl_run_record_next_term(&run->record);
	view->term = run->record.term;
	fl_handout_put(text, run->plan, view, options_checksum(run));
	run->record.handout = fl_hash_text(text->data);
	FL_TRY(fl_store_sync(&run->store, err));
	FL_TRY(fl_run_save(run, err));
	run->has_handed_out = true;
	return run->runner->hand_out(run->runner, text, err);
}

enum fl_code fl_step_hand_out(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	const struct fl_run_record *record = &run->record;
	struct fl_run_view view = { .token = record->token,
				    .done = record->done,
				    .round = record->done + 1,
				    .task_time = run->plan->select.task_time,
				    .recipe = run->recipe.data,
				    .base = fl_recorded_input(&record->model),
				    .previous = record->previous };
	struct fl_buffer text = { 0 };
	const enum fl_code code = hand_out(run, &view, &text, err);

	fl_run_view_free(&view);
	fl_buffer_free(&text);
	return code;
}

/* The round gets the state's next free number, and takes its key from any older round. */
static enum fl_code add_round(struct fl_run *run, const struct fl_run_view *view, double opened,
			      struct fl_error *err)
{
	struct fl_tables *tables = &run->state->tables;
	char *key = fl_run_round_key(run->plan->name, view->round);
	struct fl_buffer lines = { 0 };

	run->state_round = (uint32_t)fl_totals(tables)->last_round + 1;
	fl_put(&lines, "@", "round");
	fl_put_u64(&lines, "round", run->state_round);
	fl_put(&lines, "key", key);
	fl_put_real(&lines, "opened", opened);
	fl_put(&lines, "policy", "unattended");
	fl_put_u64(&lines, "seed", view->seed);
	fl_put_u64(&lines, "cohort", view->count);
	fl_put_unless_zero(&lines, "task_time", view->task_time);
	fl_put_end(&lines);
	for (size_t i = 0; i < view->count; i++) {
		if (fl_client_find_any(tables, view->turns[i].site) == FL_NO_CLIENT)
			continue;
		fl_put(&lines, "@", "chosen");
		fl_put_u64(&lines, "round", run->state_round);
		fl_put(&lines, "id", view->turns[i].site);
		fl_put_end(&lines);
	}

	const enum fl_code code = fl_state_add(run->state, lines.data, lines.size, err);

	fl_buffer_free(&lines);
	free(key);
	return code;
}

static enum fl_code add_reports(struct fl_run *run, struct fl_follower *follower,
				struct fl_error *err)
{
	struct fl_run_view *view = &follower->replica.view;
	struct fl_close_options options = { .has_quorum = true };
	struct fl_buffer fields = { 0 };
	struct fl_round closed = { 0 };

	for (size_t i = 0; i < view->count; i++) {
		options.is_serial |= view->turns[i].place > 0;
		run->record.has_kept |= view->turns[i].has_kept;
	}
	FL_TRY(fl_turns_report(view, run->state, run->state_round, false, follower->time, err));
	FL_TRY(fl_params_put_recorded(&fields, follower->replica.plan.params.data, err));
	options.more_fields = fields.data;

	const enum fl_code code = fl_round_close(run->state, run->state_round, &options,
						 follower->time, &closed, err);

	fl_round_free(&closed);
	fl_buffer_free(&fields);
	return code;
}

static enum fl_code record_round(struct fl_run *run, struct fl_follower *follower, double opened,
				 struct fl_error *err)
{
	const struct fl_run_view *view = &follower->replica.view;

	if (view->done <= run->record.done)
		return FL_OK;
	FL_TRY(fl_state_begin(run->state, FL_STATE_WRITE, err));
	run->record.done = view->done;
	run->record.term = FL_MAX(run->record.term, view->term);
	fl_record_model(&run->record.model, &view->base);
	fl_set_id(run->record.previous, view->previous);

	const enum fl_code code = add_round(run, view, opened, err);

	return fl_run_commit(run, code == FL_OK ? add_reports(run, follower, err) : code, err);
}

struct watch {
	struct fl_run *run;
	struct fl_follower follower;
	double opened; /* When the round under way began, in Unix seconds. */
	double news; /* The time of the latest result. */
	double deadline; /* When to stop waiting for the next. */
	double free_at; /* When the follower was last seen not to be blocked. */
	uint32_t pruned; /* The round after which the store was last pruned. */
};

/* A site that is gone gets no warning, since it would get one in every round. */
static void warn_of_failure(void *context, const struct fl_turn *turn,
			    const struct fl_result *result)
{
	const struct fl_run *run = context;

	if (result->name.round > run->record.done && result->ending != FL_SILENT)
		fl_warn(run->observer, "round %u: %s failed: %s", result->name.round, turn->site,
			turn->reason);
}

static enum fl_code keep_model(struct watch *watch, struct fl_error *err)
{
	struct fl_run *run = watch->run;

	if (watch->pruned == run->record.done ||
	    !fl_store_has(&run->store, &run->record.model.label))
		return FL_OK;
	watch->pruned = run->record.done;
	FL_TRY(fl_store_sync(&run->store, err));
	FL_TRY(fl_run_await_backup(run, err));
	FL_TRY(fl_run_prune_store(run, err));
	return fl_run_export_if_due(run, err);
}

static enum fl_code await_news(struct watch *watch, struct fl_error *err)
{
	struct fl_run *run = watch->run;
	const struct fl_follower *follower = &watch->follower;
	const char *site = follower->awaited->site;
	const double now = fl_monotonic();
	char *text = fl_format("round %u of %u: waiting for %s", run->record.done + 1,
			       run->record.rounds, site);

	fl_progress(run->observer, text, run->record.done, run->record.rounds);
	free(text);
	if (watch->news != follower->time)
		watch->deadline = fl_run_latest_deadline(run);
	watch->news = follower->time;
	watch->free_at = follower->is_blocked ? watch->free_at : now;
	if (now > watch->deadline || now > watch->free_at + run->plan->wait)
		return fl_fail(
			err, FL_ELATER,
			"round %u: %s %s; the sites still wait for it, and --abort ends that",
			run->record.done + 1, site,
			follower->is_blocked ? "is gone, and the round needs it" :
					       "does not answer");
	return fl_run_idle(run, now + 1, err);
}

/* Record the sites' rounds until they have finished or halted, or the handout is not there. */
static enum fl_code follow(struct watch *watch, struct fl_error *err)
{
	struct fl_run *run = watch->run;
	struct fl_follower *follower = &watch->follower;

	for (;;) {
		const enum fl_code code = run->runner->follow(run->runner, follower, err);

		if (code == FL_OK) {
			FL_TRY(record_round(run, follower,
					    fmax(watch->opened, follower->replica.time), err));
			FL_TRY(fl_run_check_stop(run, err));
			watch->opened = follower->time;
			continue;
		}
		if (code != FL_NO || !follower->awaited)
			return code == FL_NO ? FL_OK : code;
		FL_TRY(keep_model(watch, err));
		/* Changed options need a new handout, so this one is aborted. */
		if (!follower->aborts && follower->replica.options != options_checksum(run))
			follower->aborts = true;
		else
			FL_TRY(await_news(watch, err));
	}
}

/* Record that the sites no longer carry the run. If they halted, the run stops here. Otherwise the
 * workflow goes on from the record. */
static enum fl_code take_back(struct fl_run *run, const struct fl_follower *follower,
			      struct fl_error *err)
{
	const struct fl_replica *replica = &follower->replica;

	run->record.handout = 0;
	run->record.term = FL_MAX(run->record.term, replica->view.term) + 1;
	FL_TRY(fl_store_sync(&run->store, err));
	FL_TRY(fl_run_save(run, err));
	if (!follower->has_begun && run->has_handed_out)
		return fl_fail(err, FL_ELATER, "run %s: the server has lost its handout",
			       run->plan->name);
	if (!follower->has_begun && !follower->aborts)
		fl_warn(run->observer,
			"run %s: the server does not have its handout, so it goes on after round %u",
			run->plan->name, run->record.done);
	if (replica->stage != FL_REPLICA_HALTED || follower->aborts ||
	    fl_text_is(replica->halt.data, FL_ABORTED))
		return FL_OK;
	FL_TRY(fl_step_find_model(run, &(struct fl_step){ FL_STEP_FIND_MODEL }, err));
	FL_TRY(fl_run_export(run, err));
	return fl_fail(err, FL_ELATER, "round %u: %s", run->record.done + 1, replica->halt.data);
}

enum fl_code fl_step_follow(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	struct watch watch = {
		run,
		{ run->record.handout, run->plan->aborts, .on_failure = warn_of_failure,
		  .context = run },
		.news = -1,
		.free_at = fl_monotonic(),
	};
	enum fl_code code = follow(&watch, err);

	/* A handout that is damaged at the server must not stand in the way of --abort. */
	if (code == FL_OK || (code == FL_EDATA && run->plan->aborts && !watch.follower.has_begun))
		code = take_back(run, &watch.follower, err);
	fl_replica_free(&watch.follower.replica);
	return code;
}

/* The sites clean up, so a run that goes further starts from our copy of its model. */
enum fl_code fl_step_abort(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	run->has_ended = run->was_aborted = true;
	if (run->record.done) {
		FL_TRY(fl_step_find_model(run, step, err));
		FL_TRY(fl_run_export(run, err));
		FL_TRY(fl_run_prune(run, err));
	}
	if (run->plan->out && fl_store_has(&run->store, &run->record.model.label))
		*run->record.model.maker = '\0';
	FL_TRY(fl_store_sync(&run->store, err));
	FL_TRY(fl_run_save(run, err));
	return fl_run_end_at_server(run, err);
}
