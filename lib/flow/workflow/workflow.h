/* A workflow decides a run's next steps from its plan and from what has happened so far. It does no
 * I/O and keeps no memory, so a run that is started again comes to the same steps. */
#pragma once
#include "flow/workflow/steps.h"

struct fl_workflow {
	const char *name;
	const char *unit; /* What fl-status counts the run's progress in, such as "rounds". */
	/* FL_EUSAGE if the plan lacks something that this workflow needs. */
	enum fl_code (*check)(const struct fl_plan *plan, struct fl_error *err);
	/* Add one or more steps. The coordinator performs them in order, and then asks again. */
	void (*next)(const struct fl_plan *plan, const struct fl_run_view *view,
		     struct fl_next_steps *steps);
	bool sites_can_carry; /* Sites can pass its models on without the coordinator. */
};

extern const struct fl_workflow fl_fedavg, fl_secure_fedavg; /* The second is for --secure. */
extern const struct fl_workflow fl_fedbuff;
/* The first is the default, and NULL ends the table. */
extern const struct fl_workflow *const fl_workflows[];
const struct fl_workflow *fl_workflow_named(const char *name); /* NULL if there is none. */

/* FL_EUSAGE for a plan that lacks something, or whose numbers cannot work. Messages name fl-run's
 * flags. fl-run has by then refused the options that do not go together. */
enum fl_code fl_plan_check(const struct fl_plan *plan, struct fl_error *err) FL_MUST_USE;
