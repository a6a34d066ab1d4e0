#include "select/select.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "select/selection.h"
#include "state/clients.h"
#include "state/history.h"

/* Beside enum fl_client_status, this marks a client while a given cohort is read. */
#define GIVEN 8

/* floor(count x factor) as the decimals mean it: 100 x 0.29 is 28.999999999999996 in doubles. */
static double scaled(double count, double factor)
{
	return floor(count * factor * (1 + 1e-12));
}

static uint32_t least_eligible(const struct fl_select_options *options)
{
	return options->min ? options->min : options->k && !options->demand_count ? options->k : 1;
}

static uint32_t cohort_size(const struct fl_select_options *options, const struct fl_draw *draw)
{
	const double eligible = draw->census.eligible, overcommit = FL_MAX(options->overcommit, 1);
	double size = options->k ? options->k : eligible;

	if (options->fraction)
		size = FL_MAX(scaled(eligible, options->fraction), least_eligible(options));
	if (options->deviation)
		size = ceil(overcommit *
			    fl_deviation_size(draw, options->deviation,
					      options->confidence ? options->confidence : 0.8));
	else if (!options->demand_count)
		size = scaled(size, overcommit);
	return (uint32_t)FL_MIN(FL_MAX(size, 1), eligible);
}

static enum fl_code fail_too_few(const struct fl_selection *selection, struct fl_error *err)
{
	const struct fl_census *census = &selection->draw.census;
	const uint32_t registered = (uint32_t)fl_totals(selection->draw.view.tables)->clients;
	const uint32_t wanted = fl_census_count(census, FL_WANTED);
	const uint32_t admitted = fl_census_count(census, FL_WANTED | FL_ADMITTED);
	const struct {
		uint32_t count;
		const char *reason;
	} losses[] = { { registered - wanted, "not asked for" },
		       { wanted - admitted, "outside the sample bounds" },
		       { admitted - census->eligible, "offline or leased" } };
	struct fl_buffer reasons = { 0 };

	for (size_t i = 0; i < FL_COUNT(losses); i++)
		if (losses[i].count)
			fl_buffer_printf(&reasons, ", %u %s", losses[i].count, losses[i].reason);
	fl_error_set(err, FL_ELATER,
		     "%s: too few clients: %u eligible, %u needed (%u registered%s)",
		     selection->draw.state->log.path, census->eligible,
		     least_eligible(selection->options), registered, fl_buffer_text(&reasons));
	fl_buffer_free(&reasons);
	return fl_failure(err);
}

/* An unknown or repeated id is FL_EDATA. An ineligible client is FL_ELATER, as that may change. */
static enum fl_code choose_given(struct fl_draw *draw, const struct fl_buffer *ids,
				 struct fl_error *err)
{
	for (const char *id = fl_buffer_text(ids); *id; id = fl_text_next(id)) {
		const uint32_t client = fl_client_find(draw->view.tables, id);

		if (client == FL_NO_CLIENT)
			return fl_fail(err, FL_EDATA, "%s is not registered", id);
		if (draw->census.statuses[client] & GIVEN)
			return fl_fail(err, FL_EDATA, "%s is named twice", id);
		if (!fl_is_eligible(draw, client))
			return fl_fail(err, FL_ELATER, "%s is not eligible now", id);
		draw->census.statuses[client] |= GIVEN;
		draw->picks[draw->pick_count++] = (struct fl_pick){ client, FL_POOL_ALL };
	}
	for (uint32_t i = 0; i < draw->pick_count; i++)
		draw->census.statuses[draw->picks[i].client] = FL_ELIGIBLE;
	return draw->pick_count ? FL_OK : fl_fail(err, FL_ELATER, "no client is named");
}

static enum fl_code choose(struct fl_selection *selection, struct fl_error *err)
{
	const struct fl_select_options *options = selection->options;
	struct fl_draw *draw = &selection->draw;

	if (options->given) {
		selection->policy = "given";
		return choose_given(draw, options->given, err) == FL_OK ?
			       FL_OK :
			       fl_fail_at(err, "%s", options->given_by);
	}
	if (options->demand_count) {
		selection->policy = "cover";
		return fl_choose_cover(draw, options->demands, options->demand_count, err);
	}
	if (options->sample_rate) {
		selection->policy = "poisson";
		if (selection->settings.policy->choose != fl_choose_random)
			return fl_fail(
				err, FL_EUSAGE,
				"%s: its policy is %s, but a sample rate needs --set policy=random",
				draw->state->log.path, selection->settings.policy->name);
		return fl_choose_poisson(draw, options->sample_rate, err);
	}
	if (options->deviation) {
		selection->policy = "deviation";
		return fl_choose_random(draw, err);
	}
	selection->policy = selection->settings.policy->name;
	FL_TRY(selection->settings.policy->choose(draw, err));
	if (draw->pick_count < FL_MIN(least_eligible(options), draw->k))
		return fl_fail(err, FL_ELATER,
			       "%s: too few clients: %u are off the blacklist, %u needed",
			       draw->state->log.path, draw->pick_count, least_eligible(options));
	return FL_OK;
}

static enum fl_code find_eligible(struct fl_selection *selection, struct fl_state *state,
				  struct fl_error *err)
{
	FL_TRY(fl_selection_begin(selection, state, err));
	if (selection->draw.census.eligible < least_eligible(selection->options))
		return fail_too_few(selection, err);
	return FL_OK;
}

static enum fl_code make_draw(struct fl_selection *selection, struct fl_state *state, bool explains,
			      struct fl_error *err)
{
	struct fl_draw *draw = &selection->draw;

	FL_TRY(find_eligible(selection, state, err));
	fl_selection_set_task_time(selection);
	draw->k = cohort_size(selection->options, draw);
	draw->picks = fl_alloc(draw->k, sizeof(*draw->picks));
	if (explains) {
		draw->scores = fl_alloc(draw->census.end, sizeof(*draw->scores));
		draw->pools = fl_alloc(draw->census.end, sizeof(*draw->pools));
	}
	return choose(selection, err);
}

static void put_chosen_line(struct fl_buffer *lines, const struct fl_selection *selection,
			    const struct fl_pick *pick)
{
	const struct fl_select_options *options = selection->options;

	fl_put(lines, "@", "chosen");
	fl_put_u64(lines, "round", selection->number);
	fl_put(lines, "id", fl_client_id(selection->draw.view.tables, pick->client));
	if (options->lease)
		fl_put_real(lines, "until", options->time + options->lease);
	if (pick->pool == FL_POOL_EXPLOIT || pick->pool == FL_POOL_EXPLORE)
		fl_put(lines, "pool", fl_pool_names[pick->pool]);
	if (pick->fields)
		fl_buffer_add_text(lines, pick->fields);
	fl_put_end(lines);
}

static enum fl_code open_round(struct fl_state *state, const struct fl_select_options *options,
			       struct fl_round *round, struct fl_error *err)
{
	struct fl_selection selection = { options };
	struct fl_buffer lines = { 0 };
	enum fl_code code = make_draw(&selection, state, false, err);

	if (code == FL_OK) {
		fl_selection_put_round(&lines, &selection, selection.draw.pick_count);
		for (uint32_t i = 0; i < selection.draw.pick_count; i++)
			put_chosen_line(&lines, &selection, &selection.draw.picks[i]);
		code = fl_round_from_lines(round, selection.number, lines.data, err);
	}
	if (code == FL_OK && !options->is_dry_run)
		code = fl_settings_store(state, &options->assignments, err);
	if (code == FL_OK && !options->is_dry_run)
		code = fl_state_add(state, lines.data, lines.size, err);
	fl_buffer_free(&lines);
	fl_draw_free(&selection.draw);
	return code;
}

static enum fl_code check_free(struct fl_tables *tables, const char *id, uint32_t number,
			       double time, struct fl_error *err)
{
	const uint32_t client = fl_client_find(tables, id);

	if (client == FL_NO_CLIENT)
		return fl_fail(err, FL_ELATER, "round %u: lease lost: %s was removed", number, id);

	const struct fl_history *history = fl_history_of(tables, client);

	if (fl_is_leased(history, time) && history->lease_round != number)
		return fl_fail(err, FL_ELATER, "round %u: lease lost: %s is leased to round %u",
			       number, id, history->lease_round);
	return FL_OK;
}

/* Lease the members that have not reported for `length` from `time`. If one has since been removed
 * or leased to another round, renew nothing and fail with FL_ELATER: no client has two leases. */
static enum fl_code renew_leases(struct fl_state *state, const struct fl_round *round, double time,
				 double length, struct fl_error *err)
{
	struct fl_buffer lines = { 0 };
	enum fl_code code = FL_OK;

	for (size_t i = 0; i < round->count && code == FL_OK && !round->is_closed; i++) {
		const struct fl_member *member = &round->members[i];

		if (member->outcome != FL_NO_REPORT)
			continue;
		code = check_free(&state->tables, member->id, round->number, time, err);
		fl_put(&lines, "@", "lease");
		fl_put_u64(&lines, "round", round->number);
		fl_put(&lines, "id", member->id);
		fl_put_real(&lines, "until", time + length);
		fl_put_end(&lines);
	}
	if (code == FL_OK)
		code = fl_state_add(state, fl_buffer_text(&lines), lines.size, err);
	fl_buffer_free(&lines);
	return code;
}

static enum fl_code repeat_round(struct fl_state *state, const struct fl_select_options *options,
				 uint32_t number, struct fl_round *round,
				 const struct fl_observer *observer, struct fl_error *err)
{
	struct fl_buffer changes = { 0 };

	fl_settings_put_changes(&changes, &state->tables, &options->assignments);
	if (changes.size)
		fl_warn(observer, "round %u: already chosen, so this was not set: %s", number,
			changes.data);
	fl_buffer_free(&changes);
	FL_TRY(fl_round_load(round, state, number, err));
	if (!round->is_drawn)
		fl_warn(observer, "round %u: it was closed without a cohort", number);
	if (options->key && options->lease && !options->is_dry_run)
		return renew_leases(state, round, options->time, options->lease, err);
	return FL_OK;
}

/* The number of the round that the options name, if its cohort is settled. Else 0. */
static uint32_t recorded_round(struct fl_tables *tables, const struct fl_select_options *options)
{
	const struct fl_round_row *row = options->key	? fl_round_find_key(tables, options->key) :
					 options->round ? fl_round_find(tables, options->round) :
							  NULL;

	return row && !options->is_redraw && (row->is_drawn || row->is_closed) ? row->number : 0;
}

enum fl_code fl_select(struct fl_state *state, const struct fl_select_options *options,
		       struct fl_round *round, const struct fl_observer *observer,
		       struct fl_error *err)
{
	const uint32_t recorded = recorded_round(&state->tables, options);

	*round = (struct fl_round){ 0 };
	if (!options->is_dry_run)
		fl_warn_of_far_round(&state->tables, options->round, observer);
	return recorded ? repeat_round(state, options, recorded, round, observer, err) :
			  open_round(state, options, round, err);
}

enum fl_code fl_select_candidates(struct fl_state *state, const struct fl_select_options *options,
				  struct fl_buffer *lines, struct fl_error *err)
{
	struct fl_selection selection = { options };
	const enum fl_code code = find_eligible(&selection, state, err);
	struct fl_description description;
	uint32_t count = 0;
	uint32_t *clients = code == FL_OK ? fl_census_list(&selection.draw.census, &state->tables,
							   FL_ELIGIBLE, &count) :
					    NULL;

	for (uint32_t i = 0; i < count; i++) {
		fl_describe(&selection.draw.view, clients[i], &description);
		fl_put_record(lines, &description.record);
		fl_put_end(lines);
	}
	free(clients);
	fl_draw_free(&selection.draw);
	return code;
}

static void visit_eligible(const struct fl_draw *draw,
			   void (*visit)(void *context, const struct fl_record *record),
			   void *context)
{
	struct fl_tables *tables = draw->view.tables;
	bool *is_chosen = fl_alloc(draw->census.end, sizeof(bool));
	uint32_t count, *clients = fl_census_list(&draw->census, tables, FL_ELIGIBLE, &count);
	char tried[FL_NUMBER_SIZE], score[FL_NUMBER_SIZE];
	struct fl_record record = {
		5, { { "id" }, { "tried", tried }, { "score", score }, { "pool" }, { "chosen" } }
	};

	for (uint32_t i = 0; i < draw->pick_count; i++)
		is_chosen[draw->picks[i].client] = true;
	for (const uint32_t *client = clients; client < clients + count; client++) {
		record.fields[0].value = fl_client_id(tables, *client);
		fl_print_u64(tried, fl_history_of(tables, *client)->tried);
		fl_print_real(score, draw->scores[*client]);
		record.fields[3].value = fl_pool_names[draw->pools[*client]];
		record.fields[4].value = is_chosen[*client] ? "yes" : "no";
		visit(context, &record);
	}
	free(clients);
	free(is_chosen);
}

enum fl_code fl_select_explain(struct fl_state *state, const struct fl_select_options *options,
			       void (*visit)(void *context, const struct fl_record *record),
			       void *context, const struct fl_observer *observer,
			       struct fl_error *err)
{
	struct fl_selection selection = { options };
	const enum fl_code code = make_draw(&selection, state, true, err);
	const uint32_t recorded = recorded_round(&state->tables, options);

	if (code == FL_OK && recorded)
		fl_warn(observer,
			"round %u: already chosen; this is a new draw, from the state as it is now",
			recorded);
	if (code == FL_OK)
		visit_eligible(&selection.draw, visit, context);
	fl_draw_free(&selection.draw);
	return code;
}
