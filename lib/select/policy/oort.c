/* Oort (Lai, Zhu, Madhyastha and Chowdhury, OSDI 2021), with FedScale's formulas.
 *
 * A part of the cohort exploits the tried clients, by a score of reward and staleness. The rest
 * explores the untried, by their samples. Both are penalised for being slower than a preferred
 * duration, which the pacer moves. Each part is drawn by weight from a pool of the best, and
 * each fills the places that the other cannot. */
#include <stdlib.h>

#include "base/maths.h"
#include "base/memory.h"
#include "select/policy/pacer.h"
#include "select/policy/population.h"
#include "state/rounds.h"

struct oort {
	struct fl_draw *draw;
	const struct fl_settings *settings;
	struct fl_pacer pacer;
	struct fl_population population;
	struct fl_client_bits bits, ties;

	uint32_t scored_count, blacklisted;
	uint32_t exploit_count, explore_count;
	double preferred_duration;
	struct fl_spread rewards;
	struct fl_shortlist explore_pool;
};

static double penalty(const struct oort *oort, double duration)
{
	const double ratio = oort->preferred_duration / duration;
	const double share = ratio < 1 ? ratio : 1; /* The NaN of 0 / 0 also gives 1. */

	/* The default exponent needs no call, and no branch that depends on the client. */
	if (oort->settings->round_penalty == 2)
		return share * share;
	return fl_pow(share, oort->settings->round_penalty);
}

/* Blacklist the most tried clients among those tried over blacklist_rounds times. */
static void apply_blacklist(struct oort *oort)
{
	const struct fl_population *population = &oort->population;
	const double admitted = fl_census_count(&oort->draw->census, FL_ADMITTED);
	struct fl_shortlist list =
		fl_shortlist_new((uint32_t)(oort->settings->blacklist_max_len * admitted));

	for (uint32_t i = 0; i < population->tried_count; i++) {
		const double tried =
			fl_history_of(oort->draw->view.tables, population->tried_clients[i].client)
				->tried;

		if (tried > oort->settings->blacklist_rounds)
			fl_shortlist_offer(&list, (struct fl_entrant){ -tried, i, i });
	}
	for (uint32_t i = 0; i < list.count; i++) {
		const struct fl_tried_client *one =
			&population->tried_clients[list.entrants[i].client];

		oort->blacklisted += fl_is_scored(population, one);
		population->statuses[one->client] |= FL_BLACKLISTED;
		fl_explain(oort->draw, one->client, 0, FL_POOL_BLACKLIST);
	}
	fl_put_u64(&oort->draw->figures, "blacklisted", list.count);
	free(list.entrants);
}

static void measure_spread(void *context, unsigned half)
{
	struct oort *oort = context;
	const struct fl_population *population = &oort->population;

	if (half == 0)
		oort->rewards = fl_spread_of(fl_population_rewards(population),
					     oort->settings->clip_bound, 1);
	else if (oort->pacer.threshold < 100)
		oort->preferred_duration = fl_spread_of(fl_population_durations(population),
							oort->pacer.threshold, 100)
						   .quantile;
}

static void score_tried(struct oort *oort)
{
	const struct fl_population *population = &oort->population;
	const struct fl_spread rewards = oort->rewards;
	const double bottom = 0.999 * rewards.least, range = FL_MAX(rewards.most - bottom, 0.0001);
	/* Stamps are rounds, of which a step may have several. */
	const double uncertainty =
		0.1 * fl_log(oort->pacer.step) * fmax(oort->draw->rounds_per_step, 1);

	for (uint32_t i = 0; i < population->tried_count; i++) {
		struct fl_tried_client *one = &population->tried_clients[i];

		if (!fl_is_scored(population, one)) {
			one->score = -INFINITY;
			continue;
		}

		const double gain = (FL_MIN(one->reward, rewards.quantile) - bottom) / range;

		one->score = (FL_MAX(gain, 0) + sqrt(uncertainty / one->stamp)) *
			     penalty(oort, one->duration);
		fl_explain(oort->draw, one->client, one->score, FL_POOL_NONE);
	}
	fl_put_real(&oort->draw->figures, "reward_floor", bottom);
	fl_put_real(&oort->draw->figures, "reward_range", range);
	fl_put_real(&oort->draw->figures, "reward_clip", rewards.quantile);
	fl_put_u64(&oort->draw->figures, "scored", oort->scored_count);
}

static struct fl_entrant by_weight(const struct oort *oort, uint32_t client, double weight)
{
	return (struct fl_entrant){ -weight, fl_bits_of(oort->ties, client), client };
}

/* Weights are divided by the greatest, so that the draw works even if all of them are tiny. */
static void offer_from_pool(struct oort *oort, struct fl_shortlist *drawn, uint32_t client,
			    double weight, double greatest, enum fl_pool pool)
{
	fl_shortlist_offer_weighted(drawn, client, weight > 0 ? weight / greatest : 0,
				    fl_bits_of(oort->bits, client));
	fl_explain(oort->draw, client, weight, pool);
}

/* Draw from the tried clients. The pool is the best 10 x count + 1, and any others that score at
 * least cut_off_util times the score at rank count + 1. */
static void exploit(struct oort *oort)
{
	const uint32_t count = oort->exploit_count;
	const struct fl_tried_client *first = oort->population.tried_clients;
	const struct fl_tried_client *end = first + oort->population.tried_count;
	struct fl_shortlist best = fl_shortlist_new(FL_MIN(10 * count + 1, oort->scored_count));
	struct fl_shortlist drawn = fl_shortlist_new(count);
	uint32_t pool_size = 0;

	for (const struct fl_tried_client *one = first; one < end; one++)
		if (-one->score <= best.bar.key && one->score >= 0)
			fl_shortlist_offer(&best, by_weight(oort, one->client, one->score));
	fl_shortlist_sort(&best);

	const double cutoff =
		count < best.count ? oort->settings->cut_off_util * -best.entrants[count].key : 0;

	for (const struct fl_tried_client *one = first; one < end; one++) {
		__builtin_prefetch(&oort->bits.id_hashes[one[FL_MIN(16, end - one - 1)].client]);
		if (one->score < 0 ||
		    (one->score < cutoff &&
		     fl_entrant_beats(best.bar, by_weight(oort, one->client, one->score))))
			continue;
		offer_from_pool(oort, &drawn, one->client, one->score, -best.entrants[0].key,
				FL_POOL_EXPLOIT);
		pool_size++;
	}
	fl_put_u64(&oort->draw->figures, "exploit", count);
	fl_put_real(&oort->draw->figures, "cutoff", cutoff);
	fl_put_u64(&oort->draw->figures, "exploit_pool", pool_size);
	fl_pick_all(oort->draw, &drawn, FL_POOL_EXPLOIT);
	free(best.entrants);
}

/* The first client from `client` on that could enter the exploration pool. A penalty only lowers a
 * weight, so too few samples rule out nearly all. Once the pool is full of clients with the highest
 * possible weight, the tie-breaking bits rule them out instead. */
static uint32_t next_contender(const struct oort *oort, uint32_t client, struct fl_entrant bar)
{
	const struct fl_population *population = &oort->population;

	if (-bar.key >= population->timing.batches)
		while (client < population->end && fl_bits_of(oort->ties, client) > bar.tie)
			client++;
	else
		while (client < population->end &&
		       fl_if_nan(population->samples[client], 1) < -bar.key)
			client++;
	return client;
}

static void fill_explore_pool(struct oort *oort)
{
	const struct fl_population *population = &oort->population;
	struct fl_shortlist pool = oort->explore_pool;
	const struct fl_entrant no_bar = { INFINITY },
				*bar = oort->draw->scores ? &no_bar : &pool.bar;

	for (uint32_t i = 0; (i = next_contender(oort, i, *bar)) < population->end; i++) {
		if (!fl_is_eligible(oort->draw, i))
			continue;

		const double weight = fl_untried_reward(population, i) *
				      penalty(oort, fl_untried_duration(population, i));

		fl_shortlist_offer(&pool, by_weight(oort, i, weight));
		fl_explain(oort->draw, i, weight, FL_POOL_NONE);
	}
	fl_shortlist_sort(&pool);
	oort->explore_pool = pool;
}

static void explore(struct oort *oort)
{
	const struct fl_shortlist pool = oort->explore_pool;
	struct fl_shortlist drawn = fl_shortlist_new(oort->explore_count);

	for (const struct fl_entrant *one = pool.entrants; one < pool.entrants + pool.count; one++)
		offer_from_pool(oort, &drawn, one->client, -one->key, -pool.entrants[0].key,
				FL_POOL_EXPLORE);
	fl_put_u64(&oort->draw->figures, "explore", oort->explore_count);
	fl_put_u64(&oort->draw->figures, "explore_pool", pool.count);
	fl_pick_all(oort->draw, &drawn, FL_POOL_EXPLORE);
}

/* The share is rounded down, as in FedScale. Where that leaves no place, one client explores by
 * chance, since a small cohort would otherwise keep to the clients that it began with. */
static uint32_t places_to_explore(const struct oort *oort)
{
	const double places = oort->draw->k * oort->pacer.exploration;
	struct fl_random random = fl_random_stream(oort->draw->seed, FL_BITS_TO_EXPLORE);

	return places >= 1 ? (uint32_t)places : fl_random_unit(&random) < places;
}

static void split_cohort(struct oort *oort)
{
	const struct fl_population *population = &oort->population;
	const uint32_t k = oort->draw->k;

	for (uint32_t i = 0; i < population->tried_count; i++)
		oort->scored_count += fl_is_scored(population, &population->tried_clients[i]);

	const uint32_t untried =
		oort->draw->census.eligible - oort->blacklisted - oort->scored_count;
	const uint32_t planned = FL_MIN(k - places_to_explore(oort), oort->scored_count);

	oort->explore_count = FL_MIN(untried, k - planned);
	oort->exploit_count = FL_MIN(oort->scored_count, k - oort->explore_count);
	oort->explore_pool = fl_shortlist_new(
		(uint32_t)FL_MIN(oort->settings->sample_window * oort->explore_count, untried));
}

/* The halves can run in parallel: they touch different clients, and only half 0 adds picks. */
static void weigh(void *oort, unsigned half)
{
	if (half == 0) {
		score_tried(oort);
		exploit(oort);
	} else {
		fill_explore_pool(oort);
	}
}

enum fl_code fl_choose_oort(struct fl_draw *draw, struct fl_error *err)
{
	struct oort oort = { draw, draw->view.settings, .preferred_duration = INFINITY };

	/* In the first round, or if all the eligible are needed, the pacer takes no step. */
	if (fl_round_count(draw->view.tables) == 0 || draw->k == draw->census.eligible)
		return fl_choose_random(draw, err);
	fl_population_gather(&oort.population, draw);
	if (draw->rounds_per_step) {
		fl_pacer_resume(&oort.pacer, draw);
	} else if (fl_pacer_advance(&oort.pacer, draw, err) != FL_OK) {
		fl_population_free(&oort.population);
		return fl_failure(err);
	}
	oort.bits = fl_bits_for(draw, FL_BITS_TO_DRAW);
	oort.ties = fl_bits_for(draw, FL_BITS_TO_BREAK_TIES);
	if (oort.settings->blacklist_rounds >= 0)
		apply_blacklist(&oort);
	split_cohort(&oort);
	fl_population_split_work(&oort.population, measure_spread, &oort);
	if (oort.pacer.threshold < 100)
		fl_put_real(&draw->figures, "preferred_duration", oort.preferred_duration);
	fl_population_split_work(&oort.population, weigh, &oort);
	explore(&oort);
	free(oort.explore_pool.entrants);
	fl_population_free(&oort.population);
	return FL_OK;
}
