/* Oort's two selectors of cohorts on which to test a model. */
#pragma once
#include "select/policy/policy.h"

/* How many clients to draw uniformly for their mean sample count to be within `deviation` of that
 * of all the eligible, with this confidence. Hoeffding and Serfling's bound, not rounded. */
double fl_deviation_size(const struct fl_draw *draw, double deviation, double confidence);

/* A demand for `count` samples of a category. A client's `key` says how many it holds. */
struct fl_demand {
	const char *key;
	uint64_t count;
};

#define FL_DEMANDS_MAX 256

/* Choose at most draw->k clients that meet the demands between them, or fail with FL_ELATER and say
 * what is lacking. Each pick gets take_KEY fields: the samples to take from that client. */
enum fl_code fl_choose_cover(struct fl_draw *draw, const struct fl_demand *demands, size_t count,
			     struct fl_error *err) FL_MUST_USE;
