#include "flow/coordinator/cohort.h"

#include <stdlib.h>

#include "base/memory.h"
#include "flow/coordinator/hooks/steering.h"
#include "flow/coordinator/site_list.h"
#include "flow/runner/simulated.h"
#include "select/register.h"
#include "state/clients.h"

#define TERM_JUMP 4096

static bool needs_durations(const struct fl_plan *plan)
{
	return plan->venue == FL_SIMULATED && plan->rounds;
}

enum fl_code fl_run_register_sites(struct fl_run *run, struct fl_error *err)
{
	const struct fl_names *sites = &run->plan->sites;
	struct fl_tables *tables = &run->state->tables;
	struct fl_buffer rows = { 0 };
	enum fl_code code = FL_OK;
	double unused;

	if (fl_plan_is_remote(run->plan) || run->has_registered_sites)
		return FL_OK;
	run->has_registered_sites = true;
	for (size_t i = 0; i < sites->count && code == FL_OK; i++) {
		const char *id = sites->items[i];

		if (fl_client_find(tables, id) != FL_NO_CLIENT)
			continue;
		code = needs_durations(run->plan) ?
			       fl_simulated_duration(tables, id, &unused, err) :
			       fl_gather_client(&rows, &(struct fl_record){ 1, { { "id", id } } },
						err);
		if (code == FL_OK && run->record.done && !run->record.has_new_roles)
			fl_warn(run->observer,
				"--sites: %s was removed or erased, and is now registered again; if that is wrong, stop, and take it out of --sites",
				id);
	}
	if (code == FL_OK)
		code = fl_register(run->state, &rows, NULL, err);
	fl_buffer_free(&rows);
	return code;
}

/* A client that cannot be simulated is refused before its round is recorded. */
static enum fl_code check_durations(const struct fl_run *run, const struct fl_round *round,
				    struct fl_error *err)
{
	double unused;

	for (size_t i = 0; i < round->count && needs_durations(run->plan); i++)
		FL_TRY(fl_simulated_duration(&run->state->tables, round->members[i].id, &unused,
					     err));
	return FL_OK;
}

/* A cohort that is too large to reduce is refused before anybody trains. */
static enum fl_code check_size(const struct fl_plan *plan, size_t cohort, size_t most,
			       struct fl_error *err)
{
	const size_t kept = plan->close.fastest ? FL_MIN(plan->close.fastest, cohort) : cohort;

	if (!most || kept <= most)
		return FL_OK;
	return fl_fail(err, FL_EUSAGE, "a round reduces at most %zu models, not %zu; give %s", most,
		       kept,
		       plan->budget.ledger ? "a lower --sample-rate" :
		       plan->is_secure	   ? "-k or --fraction" :
					     "-k, --fraction or --fastest");
}

/* A site of the first release knows a task by its name alone. If the state was restored, such a
 * site may hold results under the names to come, so the term jumps by a random amount. */
static void avoid_used_terms(struct fl_run *run)
{
	if (!run->runner->has_old_sites || run->record.is_term_unused)
		return;
	run->record.term += TERM_JUMP + arc4random_uniform(TERM_JUMP);
	run->record.is_term_unused = true;
}

/* The most that any of these sites asks for with --min-sites, or 0 in a run that is not secure. */
static size_t largest_min_sites(const struct fl_run *run, const struct fl_names *sites)
{
	size_t min_sites = 0;

	for (size_t i = 0; run->plan->is_secure && i < sites->count && *sites->items[i]; i++)
		run->runner->card_of(run->runner, sites->items[i], &min_sites);
	return min_sites;
}

/* Let only the sites that are online be chosen, or without a server those of --sites. The caller
 * frees `online`. */
static void allow_present(const struct fl_run *run, struct fl_select_options *select,
			  const struct fl_site_list *list, struct fl_names *online)
{
	const struct fl_names *allowed = run->runner->list_sites ? online : &run->plan->sites;

	fl_names_split(online, &list->online);
	if (!online->count) /* An empty list would allow everybody. */
		fl_names_add(online, "");
	select->filter.ids = allowed->items;
	select->filter.id_count = allowed->count;
	select->filter.allows_unknown_keys = fl_plan_is_remote(run->plan);
	select->time = fl_run_time(run);
}

/* Draw the cohort, in an open transaction. FL_NO if too few clients are eligible. If --select has
 * yet to choose it, this only lists them in `eligible`. */
static enum fl_code draw(struct fl_run *run, struct fl_select_options select,
			 const struct fl_site_list *list, struct fl_buffer *eligible,
			 struct fl_round *round, struct fl_error *err)
{
	struct fl_names online = { 0 };
	const bool is_new = !select.key || select.is_redraw || !fl_run_has_next_round(run);

	/* A client that was removed from a round under way must stay out of it. */
	if (is_new) {
		FL_TRY(fl_run_register_sites(run, err));
		FL_TRY(fl_register(run->state, &list->rows, NULL, err));
	}
	allow_present(run, &select, list, &online);

	const size_t min_sites = largest_min_sites(run, &online);

	select.min = FL_MAX(select.min, (uint32_t)min_sites);

	const bool asks_hook =
		is_new && run->plan->hooks[FL_HOOK_SELECT] && !select.given && !select.is_dry_run;
	const enum fl_code code = asks_hook ?
					  fl_select_candidates(run->state, &select, eligible, err) :
					  fl_select(run->state, &select, round, NULL, err);

	if (code == FL_ELATER && run->runner->list_sites)
		fl_name_absent_sites(err, &run->plan->sites, &list->online);
	free(online.items);
	if (code != FL_OK || !is_new)
		return code == FL_ELATER ? FL_NO : code;
	if (!asks_hook && !select.sample_rate && round->count < min_sites)
		return fl_fail(
			err, FL_EUSAGE,
			"--secure: a cohort of %zu is too small, as the sites' --min-sites is up to %zu",
			round->count, min_sites);
	avoid_used_terms(run);
	return check_durations(run, round, err);
}

/* A draw that came to nothing does not store the run's record, but new sites stay registered. */
static enum fl_code end_draw(struct fl_run *run, enum fl_code code, struct fl_error *err)
{
	if (code != FL_NO)
		return fl_run_commit(run, code, err);
	return fl_state_commit(run->state, err) == FL_OK ? FL_NO : fl_failure(err);
}

enum fl_code fl_run_draw(struct fl_run *run, fl_drawing *work, struct fl_error *err)
{
	struct fl_select_options select = run->plan->select;
	struct fl_site_list list = { 0 };
	struct fl_names online = { 0 };
	enum fl_code code = fl_site_list_load(&list, run, &run->plan->sites, err);

	if (code == FL_OK && (code = fl_state_begin(run->state, FL_STATE_WRITE, err)) == FL_OK) {
		allow_present(run, &select, &list, &online);
		code = fl_register(run->state, &list.rows, NULL, err);
		code = end_draw(run, code == FL_OK ? work(run, select, err) : code, err);
	}
	free(online.items);
	fl_site_list_free(&list);
	return code;
}

static enum fl_code commit_draw(struct fl_run *run, const struct fl_select_options *select,
				size_t most_updates, struct fl_buffer *eligible,
				struct fl_round *round, struct fl_error *err)
{
	struct fl_site_list list = { 0 };
	enum fl_code code = fl_site_list_load(&list, run, &run->plan->sites, err);

	if (code == FL_OK)
		code = fl_state_begin(run->state, FL_STATE_WRITE, err);
	if (code == FL_OK) {
		code = draw(run, *select, &list, eligible, round, err);
		if (code == FL_OK)
			code = check_size(run->plan, round->count, most_updates, err);
		code = end_draw(run, code, err);
	}
	if (code == FL_NO)
		fl_run_show_wait(run, &run->plan->sites, &list.online);
	fl_site_list_free(&list);
	return code;
}

/* The hook runs between two transactions, and the second checks its choice again. */
static enum fl_code try_to_select(struct fl_run *run, struct fl_select_options select,
				  size_t most_updates, struct fl_round *round, struct fl_error *err)
{
	struct fl_buffer eligible = { 0 }, ids = { 0 };
	enum fl_code code = commit_draw(run, &select, most_updates, &eligible, round, err);

	if (code == FL_OK && eligible.size) {
		select.given = &ids;
		select.given_by = fl_hook_flags[FL_HOOK_SELECT];
		code = fl_steer_select(run, &eligible, &ids, err);
		if (code == FL_OK)
			code = commit_draw(run, &select, most_updates, &eligible, round, err);
	}
	fl_buffer_free(&eligible);
	fl_buffer_free(&ids);
	return code;
}

/* How many clients must be eligible without --min: as many as the round needs to succeed. A
 * budget's first round waits for all the sites that it is to count on. */
static uint32_t least_eligible(const struct fl_run *run)
{
	const struct fl_plan *plan = run->plan;
	const size_t everyone = plan->select.fraction ? 1 : FL_MAX(plan->sites.count, 1);

	if (run->ledger && !run->record.population && fl_plan_is_remote(plan))
		return (uint32_t)FL_MAX(everyone, plan->budget.population);
	if (plan->is_secure)
		return FL_MAX(plan->select.k, plan->close.quorum);
	if (plan->select.k)
		return (uint32_t)FL_MAX(plan->select.k, fl_plan_quorum(plan, 1));
	return (uint32_t)fl_plan_quorum(plan, everyone);
}

enum fl_code fl_run_select(struct fl_run *run, struct fl_select_options select, size_t most_updates,
			   struct fl_round *round, struct fl_error *err)
{
	const double began = run->runner->now(run->runner);
	const double end = began + run->plan->wait - run->waited;
	enum fl_code code;

	run->waited = 0;
	*round = (struct fl_round){ 0 };
	select.min = select.min ? select.min : least_eligible(run);
	while ((code = try_to_select(run, select, most_updates, round, err)) == FL_NO) {
		const double now = run->runner->now(run->runner);

		if (now >= end && !run->plan->wait)
			return fl_failure(err);
		if (now >= end)
			return fl_fail(err, err->code, "%s; waited %gs", err->message,
				       run->plan->wait);
		FL_TRY(fl_run_pause(run, began, end, err));
	}
	return code;
}

enum fl_code fl_run_await_cohort(struct fl_run *run, struct fl_select_options select,
				 size_t most_updates, struct fl_error *err)
{
	struct fl_round cohort;

	select.is_dry_run = true;

	const enum fl_code code = fl_run_select(run, select, most_updates, &cohort, err);

	fl_round_free(&cohort);
	return code;
}
