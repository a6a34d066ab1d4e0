#include "select/policy/pacer.h"

#include "base/maths.h"
#include "base/memory.h"
#include "select/round.h"
#include "select/timing.h"

/* Move *place back to the previous round that Oort drew, and return its entry, or 0 for none. */
static uint64_t previous_step(struct fl_tables *tables, uint32_t *place)
{
	while (*place > 0) {
		const uint64_t entry = fl_round_at(tables, --*place)->entry;

		if (fl_entry_get(tables, entry, "step"))
			return entry;
	}
	return 0;
}

static enum fl_code add_rewards(struct fl_draw *draw, uint32_t number, double *sum, double *count,
				struct fl_error *err)
{
	struct fl_tables *tables = draw->view.tables;
	struct fl_round round;

	FL_TRY(fl_round_load(&round, draw->state, number, err));
	for (const struct fl_member *member = round.members; member < round.members + round.count;
	     member++) {
		const uint32_t client = member->was_exploited ?
						fl_client_of_logged_id(tables, member->id) :
						FL_NO_CLIENT;

		if (client != FL_NO_CLIENT &&
		    fl_history_of(tables, client)->last_reported >= number) {
			*sum += fl_client_reward(tables, draw->view.settings, client);
			++*count;
		}
	}
	fl_round_free(&round);
	return FL_OK;
}

/* The last step is the round at `place`, and with single draws the rounds after it too. */
static enum fl_code measure_utility(struct fl_pacer *pacer, struct fl_draw *draw, uint32_t place,
				    struct fl_error *err)
{
	struct fl_tables *tables = draw->view.tables;
	const uint32_t end = draw->rounds_per_step ? fl_round_count(tables) : place + 1;
	double sum = 0, count = 0;

	for (uint32_t i = place; i < end; i++)
		if (i == place || !fl_round_at(tables, i)->is_compacted)
			FL_TRY(add_rewards(draw, fl_round_at(tables, i)->number, &sum, &count,
					   err));
	pacer->utility = sum / (count + 0.0001);
	return FL_OK;
}

/* Compare the last two windows of utility. If it has gone flat, let slower clients in; if it
 * has surged, ask for faster ones. */
static void move_threshold(struct fl_pacer *pacer, struct fl_tables *tables,
			   const struct fl_settings *settings)
{
	const uint32_t window = (uint32_t)settings->pacer_step;
	uint32_t place = fl_round_count(tables);
	double older = 0, newer = pacer->utility;

	if (pacer->step < 2 * window || pacer->step % window != 0)
		return;
	for (uint32_t back = 1; back < 2 * window; back++)
		*(back < window ? &newer : &older) += fl_if_nan(
			fl_entry_real(tables, previous_step(tables, &place), "utility"), 0);
	if (fabs(newer - older) <= 0.1 * older)
		pacer->threshold = FL_MIN(100, pacer->threshold + settings->pacer_delta);
	else if (fabs(newer - older) >= 5 * older)
		pacer->threshold =
			FL_MAX(settings->pacer_delta, pacer->threshold - settings->pacer_delta);
}

static double exploration_at(const struct fl_settings *settings, uint32_t step)
{
	double share = settings->exploration_factor;

	while (step-- > 0 && share > settings->exploration_min)
		share *= settings->exploration_decay;
	return FL_MAX(share, settings->exploration_min);
}

/* Load the last step, which is 0 if there is none, and move *place back to its round. */
static void load_last(struct fl_pacer *pacer, const struct fl_draw *draw, uint32_t *place)
{
	const struct fl_settings *settings = draw->view.settings;
	struct fl_tables *tables = draw->view.tables;
	const uint64_t last = previous_step(tables, place);
	const double threshold = fl_entry_real(tables, last, "threshold");

	*pacer = (struct fl_pacer){ .step = fl_round_number(fl_entry_get(tables, last, "step")),
				    .threshold = settings->round_threshold };
	if (fl_entry_real(tables, last, "round_threshold") == settings->round_threshold &&
	    threshold >= 0 && threshold <= 100) /* It must be a valid percentile. */
		pacer->threshold = threshold;
}

void fl_pacer_resume(struct fl_pacer *pacer, const struct fl_draw *draw)
{
	load_last(pacer, draw, &(uint32_t){ fl_round_count(draw->view.tables) });
	pacer->step = FL_MAX(pacer->step, 1);
	pacer->exploration = exploration_at(draw->view.settings, pacer->step);
}

enum fl_code fl_pacer_advance(struct fl_pacer *pacer, struct fl_draw *draw, struct fl_error *err)
{
	const struct fl_settings *settings = draw->view.settings;
	struct fl_tables *tables = draw->view.tables;
	uint32_t place = fl_round_count(tables);

	load_last(pacer, draw, &place);
	if (pacer->step++)
		FL_TRY(measure_utility(pacer, draw, place, err));
	pacer->exploration = exploration_at(settings, pacer->step);
	move_threshold(pacer, tables, settings);

	fl_put_u64(&draw->figures, "step", pacer->step);
	fl_put_real(&draw->figures, "exploration", pacer->exploration);
	fl_put_real(&draw->figures, "utility", pacer->utility);
	fl_put_real(&draw->figures, "round_threshold", settings->round_threshold);
	fl_put_real(&draw->figures, "threshold", pacer->threshold);
	return FL_OK;
}
