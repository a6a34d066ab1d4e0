#include "select/selection.h"

#include <stdlib.h>

#include "select/policy/quantile.h"
#include "select/timing.h"
#include "state/rounds.h"

#define AUTO_PERCENTILE 10

enum fl_code fl_selection_begin(struct fl_selection *selection, struct fl_state *state,
				struct fl_error *err)
{
	const struct fl_select_options *options = selection->options;
	const uint64_t next = fl_totals(&state->tables)->last_round + 1;
	struct fl_settings *settings = &selection->settings;
	struct fl_draw *draw = &selection->draw;

	if (!options->round && next > FL_ROUND_MAX)
		return fl_fail(err, FL_EDATA, "%s: no round follows %d", state->log.path,
			       FL_ROUND_MAX);
	selection->number = options->round ? options->round : (uint32_t)next;
	FL_TRY(fl_settings_load(settings, &state->tables, &options->assignments, err));
	if (options->has_seed)
		settings->seed = options->seed;
	*draw = (struct fl_draw){ state, { &state->tables, settings, options->time } };
	draw->seed = fl_random_stream(settings->seed, selection->number).state;
	for (size_t i = 0; i < options->demand_count && !options->filter.allows_unknown_keys; i++)
		FL_TRY(fl_check_key(&state->tables, "--cover", options->demands[i].key, err));
	return fl_census_take(&draw->census, &draw->view, &options->filter, err);
}

void fl_draw_free(struct fl_draw *draw)
{
	for (uint32_t i = 0; i < draw->pick_count; i++)
		free(draw->picks[i].fields);
	free(draw->picks);
	free(draw->census.statuses);
	free(draw->scores);
	free(draw->pools);
	fl_buffer_free(&draw->figures);
}

static void fill_full_durations(const void *context, uint32_t first, uint32_t count, double *values)
{
	const struct fl_draw *draw = context;

	for (uint32_t i = first; i < first + count; i++)
		*values++ =
			fl_is_eligible(draw, i) ?
				fl_client_full_duration(draw->view.tables, draw->view.settings, i) :
				NAN;
}

/* An automatic task time comes from the durations of full work. Durations that a task time has
 * already shortened would lower it round after round. */
void fl_selection_set_task_time(struct fl_selection *selection)
{
	struct fl_draw *draw = &selection->draw;
	const struct fl_series durations = { fill_full_durations, draw, draw->census.end };

	draw->task_time = selection->options->task_time;
	if (draw->task_time == FL_TASK_TIME_AUTO)
		draw->task_time = fl_spread_of(durations, AUTO_PERCENTILE, 100).quantile;
	if (draw->task_time)
		fl_put_real(&draw->figures, "task_time", draw->task_time);
}

void fl_selection_put_round(struct fl_buffer *lines, const struct fl_selection *selection,
			    uint32_t cohort)
{
	const struct fl_select_options *options = selection->options;
	const struct fl_draw *draw = &selection->draw;

	fl_put(lines, "@", "round");
	fl_put_u64(lines, "round", selection->number);
	if (options->key)
		fl_put(lines, "key", options->key);
	fl_put_real(lines, "opened", options->time);
	if (options->lease)
		fl_put_real(lines, "until", options->time + options->lease);
	fl_put(lines, "policy", selection->policy);
	fl_put_u64(lines, "seed", selection->settings.seed);
	fl_put_u64(lines, "eligible", draw->census.eligible);
	fl_put_u64(lines, "cohort", cohort);
	if (draw->figures.size)
		fl_buffer_printf(lines, " %s", draw->figures.data);
	fl_put_end(lines);
}
