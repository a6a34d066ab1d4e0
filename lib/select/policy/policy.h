/* A policy chooses among the eligible. Each is one file, and one row in policy.c. */
#pragma once
#include "base/random.h"
#include "select/eligible.h"
#include "select/shortlist.h"
#include "state/state.h"

enum fl_pool {
	FL_POOL_NONE,
	FL_POOL_ALL,
	FL_POOL_EXPLOIT,
	FL_POOL_EXPLORE,
	FL_POOL_CANDIDATE,
	FL_POOL_BLACKLIST
};
extern const char *const fl_pool_names[];

struct fl_pick {
	uint32_t client;
	enum fl_pool pool;
	char *fields; /* Extra fields for its `chosen` line, or NULL. */
};

struct fl_draw {
	struct fl_state *state;
	struct fl_view view;
	struct fl_census census;
	uint32_t k; /* At most the number of the eligible. */
	uint64_t seed; /* This round's seed. */
	double task_time; /* The seconds that each client is given, or 0. */
	double rounds_per_step; /* In single draws, Oort's steps span rounds. Otherwise 0. */

	struct fl_pick *picks; /* Room for k. */
	uint32_t pick_count;
	struct fl_buffer figures; /* Fields for the round's line. */

	/* By client, and NULL unless the draw is to be explained. */
	double *scores;
	uint8_t *pools;
};

struct fl_policy {
	const char *name;
	enum fl_code (*choose)(struct fl_draw *draw, struct fl_error *err);
};

/* An unknown name is FL_EUSAGE. */
enum fl_code fl_policy_find(const char *name, const struct fl_policy **policy,
			    struct fl_error *err) FL_MUST_USE;

enum fl_code fl_choose_random(struct fl_draw *draw, struct fl_error *err);
enum fl_code fl_choose_oort(struct fl_draw *draw, struct fl_error *err);
enum fl_code fl_choose_weighted(struct fl_draw *draw, struct fl_error *err);
enum fl_code fl_choose_round_robin(struct fl_draw *draw, struct fl_error *err);
enum fl_code fl_choose_power_of_choice(struct fl_draw *draw, struct fl_error *err);
/* Poisson sampling is chosen by --sample-rate, and not by the setting `policy`. */
enum fl_code fl_choose_poisson(struct fl_draw *draw, double rate, struct fl_error *err);

/* Each client's random bits for one purpose. They come from its id and not from its index, so that
 * the order in which clients registered changes no draw. */
struct fl_client_bits {
	const uint64_t *id_hashes;
	uint64_t salt;
};

enum fl_bits_purpose {
	FL_BITS_TO_DRAW,
	FL_BITS_TO_BREAK_TIES,
	FL_BITS_TO_EXPLORE
};
struct fl_client_bits fl_bits_for(const struct fl_draw *draw, enum fl_bits_purpose purpose);

static inline uint64_t fl_bits_of(struct fl_client_bits bits, uint32_t client)
{
	return fl_random_next(&(struct fl_random){ bits.id_hashes[client] ^ bits.salt });
}

static inline bool fl_is_eligible(const struct fl_draw *draw, uint32_t client)
{
	return draw->census.statuses[client] == FL_ELIGIBLE;
}

static inline void fl_explain(struct fl_draw *draw, uint32_t client, double score,
			      enum fl_pool pool)
{
	if (draw->scores) {
		draw->scores[client] = score;
		draw->pools[client] = (uint8_t)pool;
	}
}

/* Add every entrant of the list to the draw's picks, and free the list. */
void fl_pick_all(struct fl_draw *draw, struct fl_shortlist *list, enum fl_pool pool);
/* `count` of the eligible, drawn in proportion to their samples. */
struct fl_shortlist fl_draw_by_samples(struct fl_draw *draw, uint32_t count);
