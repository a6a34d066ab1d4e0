/* The tensors that a mean, noise or an optimiser can spoil, known by their names and types. */
#pragma once
#include "model/choice.h"

enum fl_hazard_traits {
	FL_HAZARD_DIFFERS = 1, /* It is spoilt if the inputs differ in it. */
	FL_HAZARD_VARIANCE = 2, /* It must not be negative, so a result that is loses its sign. */
	/* It may be a variance: it is suspect if the result is negative and no input is. */
	FL_HAZARD_MAYBE_VARIANCE = 4,
	FL_HAZARD_PLAIN = 8, /* It bypasses the optimiser, unless --plain is given. */
};

struct fl_hazard {
	const char *glob;
	unsigned dtypes; /* A bit for each. */
	unsigned traits;
	const char *warning; /* What is wrong, and the way out. */
};

/* NULL for an ordinary tensor. */
const struct fl_hazard *fl_hazard_of(const struct fl_tensor *tensor);
/* Give one warning for each kind among `spoilt_by`, which has a hazard or NULL for each tensor. */
void fl_warn_of_hazards(const struct fl_layout *layout, const struct fl_hazard *const *spoilt_by,
			const struct fl_observer *observer);
void fl_default_plain(struct fl_patterns *plain);
