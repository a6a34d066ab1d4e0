/* The options that say how a cohort is chosen, and when its round may close. */
#pragma once
#include <argp.h>

#include "select/close.h"
#include "select/select.h"

struct fl_cohort_options {
	struct fl_select_options select;
	bool takes_all;
};

/* -k, --fraction, --all, --min, --overcommit, --where, --seed and --set. Its input is a zeroed
 * struct fl_cohort_options. Free its filter. */
extern const struct argp fl_cohort_argp;
/* --quorum, --deadline and --fastest. Its input is a zeroed struct fl_close_options. */
extern const struct argp fl_close_argp;
