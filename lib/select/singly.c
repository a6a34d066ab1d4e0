#include "select/singly.h"

#include <math.h>

#include "base/memory.h"
#include "select/policy/pacer.h"
#include "select/selection.h"
#include "state/clients.h"
#include "state/entry.h"
#include "state/rounds.h"

static bool uses_oort(const struct fl_selection *selection)
{
	return selection->settings.policy->choose == fl_choose_oort;
}

enum fl_code fl_round_open_empty(struct fl_state *state, const struct fl_select_options *options,
				 uint32_t place, uint32_t cohort, struct fl_error *err)
{
	const uint64_t arrivals = (uint64_t)(place - 1) * cohort;
	struct fl_selection selection = { options };
	struct fl_buffer lines = { 0 };
	struct fl_pacer pacer;
	enum fl_code code = fl_selection_begin(&selection, state, err);

	selection.draw.rounds_per_step = FL_MAX((double)options->k / cohort, 1);
	if (code == FL_OK && uses_oort(&selection) && arrivals % options->k < cohort)
		code = fl_pacer_advance(&pacer, &selection.draw, err);
	if (code == FL_OK) {
		selection.policy = selection.settings.policy->name;
		fl_selection_set_task_time(&selection);
		fl_selection_put_round(&lines, &selection, cohort);
		code = fl_state_add(state, lines.data, lines.size, err);
	}
	fl_buffer_free(&lines);
	fl_draw_free(&selection.draw);
	return code;
}

static void exclude(struct fl_draw *draw, uint32_t client)
{
	if (client == FL_NO_CLIENT || !fl_is_eligible(draw, client))
		return;
	draw->census.statuses[client] &= ~FL_IDLE;
	draw->census.eligible--;
}

/* Oort knows nothing at first, so its first k draws are uniform, as its first round is. */
static enum fl_code draw_each(struct fl_selection *selection, struct fl_single_draws *draws,
			      struct fl_error *err)
{
	struct fl_draw *draw = &selection->draw;
	struct fl_tables *tables = draw->view.tables;
	const uint64_t round = fl_round_find(tables, draws->round)->entry, seed = draw->seed;
	const uint32_t wanted = draws->count, k = selection->options->k;

	draw->k = 1;
	draw->picks = fl_alloc(1, sizeof(*draw->picks));
	draw->task_time = fmax(fl_entry_real(tables, round, "task_time"), 0);
	draw->rounds_per_step = fmax(k / fl_entry_real(tables, round, "cohort"), 1);
	for (size_t i = 0; i < draws->busy_count; i++)
		exclude(draw, fl_client_find(tables, draws->busy[i]));
	for (draws->count = 0; draws->count < wanted && draw->census.eligible; draws->count++) {
		const uint32_t task = draws->task + draws->count;

		draw->seed = fl_random_stream(seed, task).state;
		draw->pick_count = 0;
		FL_TRY(uses_oort(selection) && task < k ?
			       fl_choose_random(draw, err) :
			       selection->settings.policy->choose(draw, err));
		if (!draw->pick_count) /* The rest are on Oort's blacklist. */
			break;
		draws->picks[draws->count] = draw->picks[0];
		exclude(draw, draw->picks[0].client);
	}
	return FL_OK;
}

enum fl_code fl_select_singly(struct fl_state *state, const struct fl_select_options *options,
			      struct fl_single_draws *draws, struct fl_error *err)
{
	struct fl_select_options in_round = *options;
	struct fl_selection selection = { &in_round };

	in_round.round = draws->round;

	enum fl_code code = fl_selection_begin(&selection, state, err);

	if (code == FL_OK)
		code = draw_each(&selection, draws, err);
	fl_draw_free(&selection.draw);
	return code;
}
