/* The coordinator's part in a run under --unattended. replica.h has the sites'. */
#pragma once
#include "flow/workflow/steps.h"

/* FL_EUSAGE for too many sites, or rounds for them to do. The server keeps all of their results. */
enum fl_code fl_unattended_check_size(const struct fl_plan *plan, size_t sites, uint32_t rounds,
				      struct fl_error *err) FL_MUST_USE;
/* As a workflow's `next`. */
void fl_unattended_next(const struct fl_plan *plan, const struct fl_run_view *view,
			struct fl_next_steps *steps);
