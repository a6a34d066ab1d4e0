#include "status/summary.h"

#include <stdlib.h>

#include "base/maths.h"
#include "base/memory.h"
#include "select/policy/policy.h"
#include "select/settings.h"
#include "select/timing.h"
#include "status/rounds_report.h"

#define ROUNDS_SHOWN 5

static void put_count(struct fl_buffer *text, size_t count, const char *what)
{
	if (count)
		fl_buffer_printf(text, ", %zu %s", count, what);
}

static enum fl_code put_clients(struct fl_buffer *text, const struct fl_view *view,
				struct fl_error *err)
{
	struct fl_census census;
	uint32_t tried = 0, leased = 0, offline = 0;
	double samples = 0;

	FL_TRY(fl_census_take(&census, view, &(struct fl_filter){ 0 }, err));
	for (uint32_t i = 0; i < census.end; i++)
		if (census.statuses[i] & FL_ADMITTED) {
			samples += fl_if_nan(fl_client_samples(view->tables, i), 0);
			tried += fl_history_of(view->tables, i)->tried > 0;
			leased += fl_is_leased(fl_history_of(view->tables, i), view->time);
			offline += !fl_client_is_online(view->tables, i, view->time);
		}

	const uint32_t admitted = fl_census_count(&census, FL_ADMITTED);
	const uint32_t outside = (uint32_t)fl_totals(view->tables)->clients - admitted;

	fl_buffer_printf(text, "clients   %u (%u eligible, %u tried", admitted, census.eligible,
			 tried);
	put_count(text, offline, "offline");
	put_count(text, leased, "leased");
	fl_buffer_add_text(text, ")");
	put_count(text, outside, "more outside the sample bounds");
	fl_buffer_printf(text, "\nsamples   %.0f\n", samples);
	free(census.statuses);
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

static enum fl_code put_round(struct fl_buffer *text, struct fl_state *state, uint32_t place,
			      struct fl_error *err)
{
	struct fl_tables *tables = &state->tables;
	const struct fl_round_row *row = fl_round_at(tables, place);
	const char *key = fl_entry_get(tables, row->entry, "key");
	struct fl_round round;

	FL_TRY(fl_round_load(&round, state, row->number, err));

	const struct fl_tally tally = fl_round_tally(&round);

	fl_buffer_printf(text, "round %-3u %s", row->number, row->is_closed ? "closed" : "open");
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

enum fl_code fl_summary_put(struct fl_buffer *text, struct fl_state *state, double time,
			    struct fl_error *err)
{
	struct fl_settings settings;
	const struct fl_view view = { &state->tables, &settings, time };
	const uint32_t count = fl_round_count(view.tables);
	enum fl_code code = FL_OK;
	size_t open = 0;

	FL_TRY(fl_settings_load(&settings, view.tables, NULL, err));
	FL_TRY(put_clients(text, &view, err));
	put_settings(text, &view);
	for (uint32_t i = 0; i < count; i++)
		open += !fl_round_at(view.tables, i)->is_closed;
	fl_buffer_printf(text, "rounds    %u", count);
	put_count(text, open, "open");
	fl_put_end(text);

	uint32_t *places = fl_rounds_in_order(view.tables);

	for (uint32_t i = count - FL_MIN(count, ROUNDS_SHOWN); i < count && code == FL_OK; i++)
		if (!fl_round_at(view.tables, places[i])->is_compacted)
			code = put_round(text, state, places[i], err);
	free(places);
	return code;
}
