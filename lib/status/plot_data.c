#include "status/plot_data.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "rounds/rounds_report.h"
#include "select/round.h"
#include "state/clients.h"
#include "state/history.h"

char *fl_plot_title(const char *path, bool joins_seeds)
{
	const char *end = path + strlen(path), *start;

	while (end > path && !isdigit((unsigned char)end[-1]))
		end--;
	for (start = end; start > path && isdigit((unsigned char)start[-1]);)
		start--;
	if (!joins_seeds || start == end)
		return fl_strdup(path);
	return fl_format("%.*s*%s", (int)(start - path), path, end);
}

/* A client's history counts all rounds, so those of one run are counted from their cohorts. */
static enum fl_code count_choices(uint32_t *times, struct fl_state *state,
				  const struct fl_round_list *rounds, struct fl_error *err)
{
	for (size_t i = 0; i < rounds->count; i++) {
		const struct fl_round_row *row =
			fl_round_at(&state->tables, rounds->items[i].place);
		struct fl_round round;

		FL_TRY(fl_round_load(&round, state, row->number, err));
		for (size_t k = 0; k < round.count; k++) {
			const uint32_t client = fl_client_find(&state->tables, round.members[k].id);

			if (client != FL_NO_CLIENT && round.members[k].chosen)
				times[client]++;
		}
		fl_round_free(&round);
	}
	return FL_OK;
}

/* The usage stays NULL if it needs a cohort that was compacted away. */
static enum fl_code count_usage(struct fl_plot *plot, struct fl_state *state,
				const struct fl_round_list *rounds, struct fl_error *err)
{
	struct fl_tables *tables = &state->tables;
	const bool has_all = rounds->count == fl_round_count(tables);

	for (size_t i = 0; i < rounds->count && !has_all; i++)
		if (fl_round_at(tables, rounds->items[i].place)->is_compacted)
			return FL_OK;

	uint32_t *times = has_all ? NULL : fl_alloc(fl_client_end(tables), sizeof(*times));
	const enum fl_code code = times ? count_choices(times, state, rounds, err) : FL_OK;

	plot->usage_count = rounds->count + 1;
	plot->usage = fl_alloc(plot->usage_count, sizeof(*plot->usage));
	for (uint32_t i = 0; i < fl_client_end(tables); i++) {
		const size_t chosen = times ? times[i] : fl_history_of(tables, i)->chosen;

		if (!(fl_client_flags(tables, i) & FL_CLIENT_REMOVED))
			plot->usage[FL_MIN(chosen, rounds->count)]++;
	}
	free(times);
	return code;
}

static enum fl_code add_round(struct fl_plot *plot, struct fl_state *state,
			      const struct fl_listed_round *round,
			      const struct fl_status_query *query, struct fl_buffer *text,
			      struct fl_error *err)
{
	static const char *const usual[] = { "loss", "metric", "duration" };
	const struct fl_round_row *row = fl_round_at(&state->tables, round->place);
	const struct fl_named_keys *fields = &query->fields;
	struct fl_plot_round point = { round->number, round->clock };
	struct fl_record record;

	/* The entry has the usual values, which spares reading the reports. */
	if (fields->count || query->sums.count)
		FL_TRY(fl_round_describe(&record, text, state, round, query, err));
	else
		fl_entry_load(&state->tables, row->entry, &record);
	for (size_t i = 0; i < (fields->count ? fields->count : FL_COUNT(usual)); i++) {
		const char *key = fields->count ? fields->items[i].name : usual[i];
		const struct fl_field field = { key, fl_record_get(&record, key) };

		point.values[i] = row->is_closed ? fl_round_field_number(&field) : NAN;
	}
	plot->rounds[plot->round_count++] = point;
	return FL_OK;
}

enum fl_code fl_plot_add_state(struct fl_plot *plot, struct fl_state *state,
			       const struct fl_status_query *query, struct fl_error *err)
{
	const struct fl_round_list rounds = fl_round_list_of(&state->tables, query->run);
	struct fl_buffer text = { 0 };
	enum fl_code code = FL_OK;

	plot->rounds = fl_resize(plot->rounds, plot->round_count + rounds.count + 1,
				 sizeof(*plot->rounds));
	for (size_t i = 0; i < rounds.count && code == FL_OK; i++)
		code = add_round(plot, state, &rounds.items[i], query, &text, err);
	if (!plot->state_count++ && !query->fields.count && code == FL_OK)
		code = count_usage(plot, state, &rounds, err);
	fl_buffer_free(&text);
	free(rounds.items);
	return code;
}

void fl_plot_free(struct fl_plot *plot)
{
	free((char *)plot->title);
	free(plot->rounds);
	free(plot->usage);
}
