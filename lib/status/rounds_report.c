#include "status/rounds_report.h"

#include <stdlib.h>

#include "base/maths.h"
#include "base/memory.h"
#include "select/close.h"
#include "select/timing.h"

const char fl_round_keys[] =
	"state round key opened closed cohort ok failed late missing samples loss metric reward "
	"duration clock until policy seed eligible candidates step exploration utility "
	"round_threshold threshold blacklisted preferred_duration reward_floor reward_range "
	"reward_clip scored exploit cutoff exploit_pool explore explore_pool";

static int compare_numbers(const void *a, const void *b, void *tables)
{
	const uint32_t x = fl_round_at(tables, *(const uint32_t *)a)->number;
	const uint32_t y = fl_round_at(tables, *(const uint32_t *)b)->number;

	return (x > y) - (x < y);
}

uint32_t *fl_rounds_in_order(struct fl_tables *tables)
{
	uint32_t *places = fl_alloc(fl_round_count(tables), sizeof(*places));

	for (uint32_t i = 0; i < fl_round_count(tables); i++)
		places[i] = i;
	qsort_r(places, fl_round_count(tables), sizeof(*places), compare_numbers, tables);
	return places;
}

static void move_field(struct fl_buffer *line, struct fl_record *record, const char *key)
{
	const char *value = fl_record_get(record, key);

	if (value)
		fl_put(line, key, value);
	fl_record_remove(record, key);
}

enum fl_code fl_round_put_line(struct fl_buffer *line, struct fl_state *state, uint32_t place,
			       double *clock, struct fl_error *err)
{
	static const char *const leading[] = { "round", "key", "opened", "closed", "cohort" };
	const struct fl_round_row *row = fl_round_at(&state->tables, place);
	struct fl_record record;
	struct fl_round round = { 0 };

	if (!row->is_compacted)
		FL_TRY(fl_round_load(&round, state, row->number, err));
	fl_entry_load(&state->tables, row->entry, &record);
	for (size_t i = 0; i < FL_COUNT(leading); i++)
		move_field(line, &record, leading[i]);
	for (const char *const *key = fl_summary_keys; *key; key++)
		if (row->is_compacted)
			move_field(line, &record, *key);
		else
			fl_record_remove(&record, *key);
	if (!row->is_compacted) /* Counted afresh, since reports come to a closed round too. */
		fl_round_put_summary(line, &round);
	if (row->is_closed) {
		*clock = fl_add_seconds(*clock, fl_record_real(&record, "duration"));
		move_field(line, &record, "duration");
		fl_put_real(line, "clock", *clock);
	}
	fl_put_record(line, &record);
	fl_put_end(line);
	fl_round_free(&round);
	return FL_OK;
}

static uint64_t *count_usage(struct fl_tables *tables, size_t *count)
{
	uint64_t *usage = fl_alloc((size_t)fl_round_count(tables) + 1, sizeof(*usage));

	*count = 0;
	for (uint32_t i = 0; i < fl_client_end(tables); i++) {
		const size_t times =
			FL_MIN(fl_history_of(tables, i)->chosen, fl_round_count(tables));

		if (fl_client_flags(tables, i) & FL_CLIENT_REMOVED)
			continue;
		usage[times]++;
		*count = FL_MAX(*count, times + 1);
	}
	return usage;
}

struct fl_plot fl_rounds_plot(struct fl_state *state)
{
	struct fl_tables *tables = &state->tables;
	struct fl_plot plot = { state->log.path, .round_count = fl_round_count(tables) };
	uint32_t *places = fl_rounds_in_order(tables);
	double clock = 0;

	plot.rounds = fl_alloc(plot.round_count, sizeof(*plot.rounds));
	for (size_t i = 0; i < plot.round_count; i++) {
		const struct fl_round_row *row = fl_round_at(tables, places[i]);
		const uint64_t entry = row->is_closed ? row->entry : 0;
		const double seconds = fl_entry_real(tables, entry, "duration");

		clock += fl_if_nan(seconds, 0);
		plot.rounds[i] = (struct fl_plot_round){
			.number = row->number,
			.loss = fl_entry_real(tables, entry, "loss"),
			.metric = fl_entry_real(tables, entry, "metric"),
			.seconds = seconds,
			.clock = clock,
		};
	}
	plot.usage = count_usage(tables, &plot.usage_count);
	free(places);
	return plot;
}

void fl_rounds_plot_free(struct fl_plot *plot)
{
	free(plot->rounds);
	free(plot->usage);
}
