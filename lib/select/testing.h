/* Oort's two selectors of cohorts on which to test a model. */
#pragma once
#include "select/policy/policy.h"

/* How many clients, drawn uniformly, have a mean sample count within `deviation` of that of all
 * the eligible, with this confidence. Hoeffding and Serfling's bound, not rounded. */
double fl_deviation_size(const struct fl_draw *draw, double deviation, double confidence);

/* So many samples are wanted of the category that a client's key counts. */
struct fl_demand {
	const char *key;
	uint64_t count;
};

#define FL_DEMANDS_MAX 256

/* Choose at most draw->k clients that meet the demands between them, or fail with FL_ELATER and
 * say what is lacking. Each pick says how much to take of it. */
enum fl_code fl_choose_cover(struct fl_draw *draw, const struct fl_demand *demands, size_t count,
			     struct fl_error *err) FL_MUST_USE;
