/* The options that make a run's plan. */
#pragma once
#include <argp.h>

#include "cli/selection.h"
#include "flow/workflow/plan.h"

struct fl_plan_options {
	struct fl_plan plan; /* The caller sets its venue and kit, and then finishes it. */
	struct fl_cohort_options cohort;
	double task_time;
	bool is_trainer;
	bool has_wait;
};

/* Its input is a zeroed struct fl_plan_options. */
extern const struct argp fl_plan_argp;
/* Fill in the defaults, or exit with a usage error. */
void fl_plan_options_finish(struct fl_plan_options *options);
