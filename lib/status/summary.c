#include "status/summary.h"

#include <stdlib.h>

#include "base/maths.h"
#include "base/memory.h"
#include "rounds/round_list.h"
#include "select/policy/policy.h"
#include "select/round.h"
#include "select/settings.h"
#include "select/timing.h"

#define ROUNDS_SHOWN 5

static void put_count(struct fl_buffer *text, size_t count, const char *what)
{
	if (count)
		fl_buffer_printf(text, ", %zu %s", count, what);
}

/* The clients within the sample bounds. */
struct fleet {
	uint32_t admitted, eligible, tried, offline, leased;
	double samples;
};

static enum fl_code count_clients(struct fleet *fleet, const struct fl_view *view,
				  struct fl_error *err)
{
	struct fl_census census;

	FL_TRY(fl_census_take(&census, view, &(struct fl_filter){ 0 }, err));
	*fleet = (struct fleet){ fl_census_count(&census, FL_ADMITTED), census.eligible };
	for (uint32_t i = 0; i < census.end; i++)
		if (census.statuses[i] & FL_ADMITTED) {
			fleet->samples += fl_if_nan(fl_client_samples(view->tables, i), 0);
			fleet->tried += fl_history_of(view->tables, i)->tried > 0;
			fleet->leased += fl_is_leased(fl_history_of(view->tables, i), view->time);
			fleet->offline += !fl_client_is_online(view->tables, i, view->time);
		}
	free(census.statuses);
	return FL_OK;
}

static size_t count_open(struct fl_tables *tables, const struct fl_round_list *rounds)
{
	size_t open = 0;

	for (size_t i = 0; i < rounds->count; i++)
		open += !fl_round_at(tables, rounds->items[i].place)->is_closed;
	return open;
}

static enum fl_code put_clients(struct fl_buffer *text, const struct fl_view *view,
				struct fl_error *err)
{
	struct fleet fleet;

	FL_TRY(count_clients(&fleet, view, err));
	fl_buffer_printf(text, "clients   %u (%u eligible, %u tried", fleet.admitted,
			 fleet.eligible, fleet.tried);
	put_count(text, fleet.offline, "offline");
	put_count(text, fleet.leased, "leased");
	fl_buffer_add_text(text, ")");
	put_count(text, fl_totals(view->tables)->clients - fleet.admitted,
		  "more outside the sample bounds");
	fl_buffer_printf(text, "\nsamples   %.0f\n", fleet.samples);
	return FL_OK;
}

static void put_settings(struct fl_buffer *text, const struct fl_view *view)
{
	struct fl_record stored;

	fl_entry_load(view->tables, fl_totals(view->tables)->settings, &stored);
	fl_record_remove(&stored, "policy");
	fl_buffer_printf(text, "settings  policy=%s", view->settings->policy->name);
	fl_put_record(text, &stored);
	fl_put_end(text);
}

static void put_figure(struct fl_buffer *text, const char *name, double value, const char *unit)
{
	if (!isnan(value))
		fl_buffer_printf(text, ", %s %.4g%s", name, value, unit);
}

static enum fl_code put_round(struct fl_buffer *text, struct fl_state *state,
			      const struct fl_listed_round *listed, struct fl_error *err)
{
	struct fl_tables *tables = &state->tables;
	const struct fl_round_row *row = fl_round_at(tables, listed->place);
	const char *key = fl_entry_get(tables, row->entry, "key");
	struct fl_round round;

	FL_TRY(fl_round_load(&round, state, row->number, err));

	const struct fl_tally tally = fl_round_tally(&round);

	fl_buffer_printf(text, "round %-3u %s", listed->number, row->is_closed ? "closed" : "open");
	if (key)
		fl_buffer_printf(text, " (%s)", key);
	fl_buffer_printf(text, ": %zu chosen, %zu ok", tally.cohort, tally.outcomes[FL_REPORT_OK]);
	put_count(text, tally.outcomes[FL_REPORT_LATE], "late");
	put_figure(text, "loss", fl_entry_real(tables, row->entry, "loss"), "");
	put_figure(text, "metric", fl_entry_real(tables, row->entry, "metric"), "");
	put_figure(text, "took", fl_entry_real(tables, row->entry, "duration"), "s");
	if (tally.outcomes[FL_REPORT_FAILED]) {
		fl_buffer_add_text(text, "; failed: ");
		fl_round_put_names(text, &round, FL_REPORT_FAILED);
	}
	if (tally.outcomes[FL_NO_REPORT]) {
		fl_buffer_add_text(text, row->is_closed ? "; no report from " : "; waiting for ");
		fl_round_put_names(text, &round, FL_NO_REPORT);
	}
	fl_put_end(text);
	fl_round_free(&round);
	return FL_OK;
}

enum fl_code fl_summary_put(struct fl_buffer *text, struct fl_state *state, const char *run,
			    double time, struct fl_error *err)
{
	struct fl_settings settings;
	const struct fl_view view = { &state->tables, &settings, time };
	enum fl_code code = FL_OK;

	FL_TRY(fl_settings_load(&settings, view.tables, NULL, err));
	FL_TRY(put_clients(text, &view, err));
	put_settings(text, &view);

	const struct fl_round_list rounds = fl_round_list_of(view.tables, run);

	fl_buffer_printf(text, "rounds    %zu", rounds.count);
	put_count(text, count_open(view.tables, &rounds), "open");
	fl_put_end(text);
	for (size_t i = rounds.count - FL_MIN(rounds.count, ROUNDS_SHOWN);
	     i < rounds.count && code == FL_OK; i++)
		if (!fl_round_at(view.tables, rounds.items[i].place)->is_compacted)
			code = put_round(text, state, &rounds.items[i], err);
	free(rounds.items);
	return code;
}

enum fl_code fl_summary_put_fields(struct fl_buffer *line, struct fl_state *state, double time,
				   struct fl_error *err)
{
	struct fl_settings settings;
	struct fleet fleet;

	FL_TRY(fl_settings_load(&settings, &state->tables, NULL, err));
	FL_TRY(count_clients(&fleet, &(struct fl_view){ &state->tables, &settings, time }, err));

	const struct fl_round_list rounds = fl_round_list_of(&state->tables, NULL);

	fl_put_u64(line, "clients", fleet.admitted);
	fl_put_u64(line, "eligible", fleet.eligible);
	fl_put_u64(line, "tried", fleet.tried);
	fl_put_u64(line, "offline", fleet.offline);
	fl_put_u64(line, "leased", fleet.leased);
	fl_put_real(line, "samples", fleet.samples);
	fl_put_u64(line, "rounds", rounds.count);
	fl_put_u64(line, "open", count_open(&state->tables, &rounds));
	free(rounds.items);
	return FL_OK;
}
