/* Releasing a model under a privacy budget: clip each update, sum, charge the ledger, add exact
 * noise and divide by the expected number of clients. flpipe-privacy(7) states the guarantee. */
#pragma once
#include "privacy/ledger.h"
#include "privacy/words.h"

/* The options of a budget. A field is zero if its option was not given. */
struct fl_budget {
	const char *ledger;
	double epsilon, delta, sample_rate, clip_quantile;
	uint32_t population;
};

static inline double fl_budget_rate(const struct fl_budget *budget)
{
	return budget->sample_rate ? budget->sample_rate : 1;
}

/* FL_EUSAGE if the options lack something, or do not go with the recipe. */
enum fl_code fl_budget_check(const struct fl_budget *budget, const struct fl_recipe *recipe,
			     struct fl_error *err) FL_MUST_USE;

struct fl_release {
	struct fl_ledger *ledger;
	struct fl_charge charge;
	/* What else, beside the charge, the base and the sum, makes two releases different ones. If
	 * they shared their noise, equal results would show that their sums were equal. May be
	 * NULL. */
	const char *occasion;
	double expected; /* The sample rate times the population. */
	double clip_quantile; /* 0: the clip stays as it is. */
	bool gives_change; /* fl_release_mean writes the noisy mean without adding the base. */
	double next_clip; /* Set by the release. */
};

/* FL_EUSAGE if adaptive clipping is asked for, and has too few clients for its noise. */
enum fl_code fl_release_check(const struct fl_release *release, struct fl_error *err) FL_MUST_USE;
/* Charge the ledger for words on the grid, and then add the noise to them. */
enum fl_code fl_release_words(struct fl_release *release, struct fl_words *words,
			      struct fl_error *err) FL_MUST_USE;
/* All the steps, in the place of fl_reduce_files. There may be no inputs at all. */
enum fl_code fl_release_mean(struct fl_release *release, const struct fl_reduction *reduction,
			     struct fl_reduce_result *result, struct fl_error *err) FL_MUST_USE;
