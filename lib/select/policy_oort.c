/* Oort (Lai, Zhu, Madhyastha and Chowdhury, OSDI 2021), with FedScale's formulas.
 *
 * A part of the cohort exploits the tried clients, by a score of reward and staleness. The rest
 * explores the untried, by their samples. Both are penalised for being slower than a preferred
 * duration, which the pacer moves. Each part is drawn by weight from a pool of the best, and
 * each fills the places that the other cannot. */
#include <stdlib.h>

#include "base/maths.h"
#include "base/memory.h"
#include "select/pacer.h"
#include "select/quantile.h"
#include "select/timing.h"
#include "state/rounds.h"

struct weighed {
	double weight;
	uint32_t client;
};

struct oort {
	struct fl_draw *draw;
	const struct fl_settings *settings;
	struct fl_timing timing;
	struct fl_lots lots, ties;

	/* The columns, checked once, as every client is looked at. */
	const uint8_t *flags;
	const double *samples, *paces, *bandwidths;
	const uint32_t *places;
	const struct fl_history *histories;

	struct weighed *tried; /* Those who are eligible and not blacklisted. */
	uint32_t tried_count, blacklisted;
	double preferred_duration;
};

/* Marks a standing, so that it is no longer FL_ELIGIBLE, until the draw is done. */
#define BLACKLISTED 0x80

static const struct fl_history *history_of(const struct oort *oort, uint32_t client)
{
	return &oort->histories[oort->places[client]];
}

static double duration_of(const struct oort *oort, uint32_t client)
{
	const double expected = fl_expected_duration(oort->timing, oort->flags[client],
						     oort->paces[client], oort->bandwidths[client]);

	return fl_or(history_of(oort, client)->duration, fl_or(expected, 1));
}

static double reward_of(const struct oort *oort, uint32_t client)
{
	return fl_or(history_of(oort, client)->reward,
		     fl_samples_trained(oort->timing, oort->samples[client]));
}

static double penalty_of(const struct oort *oort, uint32_t client)
{
	const double duration = duration_of(oort, client);

	if (duration <= oort->preferred_duration)
		return 1;
	return fl_pow(oort->preferred_duration / FL_MAX(duration, 0.0001),
		      oort->settings->round_penalty);
}

static void look_at_columns(struct oort *oort)
{
	struct fl_tables *tables = oort->draw->view.tables;
	const uint32_t end = oort->draw->census.end;

	fl_history_settle(tables);
	oort->flags = FL_ROWS(uint8_t, tables, FL_FLAGS, 0, end);
	oort->samples = FL_ROWS(double, tables, FL_SAMPLES, 0, end);
	oort->paces = FL_ROWS(double, tables, FL_PACES, 0, end);
	oort->bandwidths = FL_ROWS(double, tables, FL_BANDWIDTHS, 0, end);
	oort->places = FL_ROWS(uint32_t, tables, FL_HISTORY_PLACES, 0, end);
	oort->histories = FL_ROWS(struct fl_history, tables, FL_HISTORIES, 0,
				  FL_ROW_COUNT(struct fl_history, tables, FL_HISTORIES));
	oort->lots = fl_lots_for(oort->draw, FL_LOTS_TO_DRAW);
	oort->ties = fl_lots_for(oort->draw, FL_LOTS_TO_BREAK_TIES);
}

/* Leave out those tried most often, if that was too often. */
static void apply_blacklist(struct oort *oort)
{
	struct fl_census *census = &oort->draw->census;
	const double admitted = fl_census_count(census, FL_ADMITTED);
	struct fl_shortlist list =
		fl_shortlist_new((uint32_t)(oort->settings->blacklist_max_len * admitted));

	for (uint32_t i = 0; i < census->end; i++) {
		const double tried = history_of(oort, i)->tried;

		if (census->standings[i] & FL_ADMITTED && tried > oort->settings->blacklist_rounds)
			fl_shortlist_offer(&list, (struct fl_entrant){ -tried, i, i });
	}
	for (uint32_t i = 0; i < list.count; i++) {
		const uint32_t client = list.entrants[i].client;

		oort->blacklisted += fl_is_eligible(oort->draw, client);
		census->standings[client] |= BLACKLISTED;
		fl_explain(oort->draw, client, 0, FL_POOL_BLACKLIST);
	}
	fl_put_u64(&oort->draw->figures, "blacklisted", list.count);
	free(list.entrants);
}

static size_t fill_durations(const void *context, uint32_t first, uint32_t count, double *values)
{
	const struct oort oort = *(const struct oort *)context;
	const uint8_t *standings = oort.draw->census.standings;
	size_t filled = 0;

	for (uint32_t i = first; i < first + count; i++) {
		values[filled] = duration_of(&oort, i);
		filled += standings[i] & FL_ADMITTED;
	}
	return filled;
}

static size_t fill_rewards(const void *context, uint32_t first, uint32_t count, double *values)
{
	const struct oort oort = *(const struct oort *)context;
	const uint8_t *standings = oort.draw->census.standings;
	size_t filled = 0;

	for (uint32_t i = first; i < first + count; i++) {
		values[filled] = reward_of(&oort, i);
		filled += (standings[i] == FL_ELIGIBLE) & (values[filled] > 0);
	}
	return filled;
}

static void prefer_duration(struct oort *oort, double threshold)
{
	const struct fl_series durations = { fill_durations, oort, oort->draw->census.end };

	oort->preferred_duration =
		threshold < 100 ? fl_spread_of(durations, threshold, 100).quantile : INFINITY;
	if (threshold < 100)
		fl_put_real(&oort->draw->figures, "preferred_duration", oort->preferred_duration);
}

static void find_tried(struct oort *oort)
{
	struct fl_draw *draw = oort->draw;

	oort->tried =
		fl_resize(NULL, FL_ROW_COUNT(struct fl_history, draw->view.tables, FL_HISTORIES),
			  sizeof(*oort->tried));
	for (uint32_t i = 0; i < draw->census.end; i++) {
		oort->tried[oort->tried_count].client = i;
		oort->tried_count += (history_of(oort, i)->tried > 0) & fl_is_eligible(draw, i);
	}
}

static void score_tried(struct oort *oort, uint32_t step)
{
	const struct fl_series series = { fill_rewards, oort, oort->draw->census.end };
	const struct fl_spread rewards = fl_spread_of(series, oort->settings->clip_bound, 1);
	const double bottom = 0.999 * rewards.least, range = FL_MAX(rewards.most - bottom, 0.0001);
	const double uncertainty = 0.1 * fl_log(step);

	for (struct weighed *one = oort->tried; one < oort->tried + oort->tried_count; one++) {
		const double reward = FL_MIN(reward_of(oort, one->client), rewards.quantile);
		const double staleness = sqrt(uncertainty / history_of(oort, one->client)->stamp);

		one->weight = (FL_MAX((reward - bottom) / range, 0) + staleness) *
			      penalty_of(oort, one->client);
		fl_explain(oort->draw, one->client, one->weight, FL_POOL_NONE);
	}
	fl_put_real(&oort->draw->figures, "reward_floor", bottom);
	fl_put_real(&oort->draw->figures, "reward_range", range);
	fl_put_real(&oort->draw->figures, "reward_clip", rewards.quantile);
	fl_put_u64(&oort->draw->figures, "scored", oort->tried_count);
}

static struct fl_entrant by_weight(const struct oort *oort, uint32_t client, double weight)
{
	return (struct fl_entrant){ -weight, fl_lot(oort->ties, client), client };
}

/* Weights go as shares of the greatest, so that tiny ones draw like any others. */
static void offer_from_pool(struct oort *oort, struct fl_shortlist *drawn, struct weighed one,
			    double greatest, enum fl_pool pool)
{
	fl_shortlist_offer_weighted(drawn, one.client, one.weight > 0 ? one.weight / greatest : 0,
				    fl_lot(oort->lots, one.client));
	fl_explain(oort->draw, one.client, one.weight, pool);
}

/* The pool is the best 10 x count + 1, and all that come near the best of those left over. */
static void exploit(struct oort *oort, uint32_t count)
{
	const struct weighed *end = oort->tried + oort->tried_count;
	struct fl_shortlist best = fl_shortlist_new(FL_MIN(10 * count + 1, oort->tried_count));
	struct fl_shortlist drawn = fl_shortlist_new(count);
	uint32_t pool_size = 0;

	for (const struct weighed *one = oort->tried; one < end; one++)
		if (-one->weight <= best.bar.key)
			fl_shortlist_offer(&best, by_weight(oort, one->client, one->weight));
	fl_shortlist_sort(&best);

	const double cutoff =
		count < best.count ? oort->settings->cut_off_util * -best.entrants[count].key : 0;

	for (const struct weighed *one = oort->tried; one < end; one++)
		if (one->weight >= cutoff ||
		    !fl_entrant_beats(best.bar, by_weight(oort, one->client, one->weight))) {
			offer_from_pool(oort, &drawn, *one, -best.entrants[0].key, FL_POOL_EXPLOIT);
			pool_size++;
		}
	fl_put_u64(&oort->draw->figures, "exploit", count);
	fl_put_real(&oort->draw->figures, "cutoff", cutoff);
	fl_put_u64(&oort->draw->figures, "exploit_pool", pool_size);
	fl_pick_all(oort->draw, &drawn, FL_POOL_EXPLOIT);
	free(best.entrants);
}

static void explore(struct oort *oort, uint32_t count, uint32_t untried)
{
	struct fl_draw *draw = oort->draw;
	struct fl_shortlist pool =
		fl_shortlist_new((uint32_t)FL_MIN(oort->settings->sample_window * count, untried));
	struct fl_shortlist drawn = fl_shortlist_new(count);

	for (uint32_t i = 0; i < draw->census.end; i++) {
		const double reward = fl_samples_trained(oort->timing, oort->samples[i]);

		/* A penalty only lowers a weight, so most lose before theirs is worked out. */
		if ((!draw->scores && fl_entrant_beats(pool.bar, by_weight(oort, i, reward))) ||
		    !fl_is_eligible(draw, i) || history_of(oort, i)->tried)
			continue;

		const double weight = reward * FL_MIN(penalty_of(oort, i), 1);

		fl_shortlist_offer(&pool, by_weight(oort, i, weight));
		fl_explain(draw, i, weight, FL_POOL_NONE);
	}
	fl_shortlist_sort(&pool);
	for (const struct fl_entrant *one = pool.entrants; one < pool.entrants + pool.count; one++)
		offer_from_pool(oort, &drawn, (struct weighed){ -one->key, one->client },
				-pool.entrants[0].key, FL_POOL_EXPLORE);
	fl_put_u64(&draw->figures, "explore", count);
	fl_put_u64(&draw->figures, "explore_pool", pool.count);
	fl_pick_all(draw, &drawn, FL_POOL_EXPLORE);
	free(pool.entrants);
}

static void draw_both_parts(struct oort *oort, double exploration)
{
	const uint32_t k = oort->draw->k;
	const uint32_t untried =
		oort->draw->census.eligible - oort->blacklisted - oort->tried_count;
	const uint32_t planned = FL_MIN(k - (uint32_t)(k * exploration), oort->tried_count);
	const uint32_t explored = FL_MIN(untried, k - planned);

	exploit(oort, FL_MIN(oort->tried_count, k - explored));
	explore(oort, explored, untried);
}

enum fl_code fl_choose_oort(struct fl_draw *draw, struct fl_error *err)
{
	struct oort oort = { draw, draw->view.settings, fl_timing_of(draw->view.settings) };
	struct fl_pace pace;

	/* With nothing learnt yet, or nothing to choose, Oort takes no step. */
	if (fl_round_count(draw->view.tables) == 0 || draw->k == draw->census.eligible)
		return fl_choose_random(draw, err);
	FL_TRY(fl_pace_advance(&pace, draw, err));
	look_at_columns(&oort);
	if (oort.settings->blacklist_rounds >= 0)
		apply_blacklist(&oort);
	prefer_duration(&oort, pace.threshold);
	find_tried(&oort);
	score_tried(&oort, pace.step);
	draw_both_parts(&oort, pace.exploration);
	for (uint32_t i = 0; oort.settings->blacklist_rounds >= 0 && i < draw->census.end; i++)
		draw->census.standings[i] &= ~BLACKLISTED;
	free(oort.tried);
	return FL_OK;
}
