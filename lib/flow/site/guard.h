/* A site's own privacy budget: every update is clipped and given noise before it leaves, whatever
 * the run asks. The site's folder notes how far the ledger had come, so that an older copy is
 * refused. */
#pragma once
#include "flow/site/context.h"

/* Without --ledger, these two do nothing. */
enum fl_code fl_guard_open(struct fl_site *site, struct fl_error *err) FL_MUST_USE;
/* FL_EDENIED for a task that would let something out without noise, or that the budget forbids. */
enum fl_code fl_guard_admit(struct fl_site *site, const struct fl_task *task,
			    struct fl_error *err) FL_MUST_USE;
/* Replace a training task's result by a noisy update with the weight 1. A failed trainer counts as
 * a zero update, since a run could otherwise learn of the data from which of its tasks fail. */
enum fl_code fl_guard_release(struct fl_site *site, const struct fl_task *task,
			      struct fl_result *result, struct fl_error *err) FL_MUST_USE;
