#include "flow/site/screen.h"

#include <stdlib.h>

#include "base/memory.h"
#include "flow/runner/attempt.h"
#include "flow/site/guard.h"
#include "flow/site/secure.h"
#include "flow/task/kept.h"

/* Keeping a run's result lets nothing out, so any run may ask for that. */
static bool suits_secure_site(const struct fl_site_run *run, const struct fl_task *task)
{
	return task->message || task->action == FL_KEEP ||
	       (task->action == FL_EVALUATE && run->orders.is_secure);
}

/* FL_NO if a runner is to do the task. */
static enum fl_code screen(struct fl_site *site, struct fl_site_run *run,
			   const struct fl_task *task, struct fl_result *result,
			   struct fl_error *err)
{
	if (site->options->is_secure && !suits_secure_site(run, task))
		return fl_fail(err, FL_EDENIED,
			       "the site lets out only the boxes of fl-run --secure");
	FL_TRY(fl_guard_admit(site, task, err));
	if (task->message)
		return fl_site_answer(site, run, task, result, err);
	if (run->orders.is_secure) /* Its secure rounds are over. */
		FL_TRY(fl_site_erase_secrets(site, run, err));
	return FL_NO;
}

bool fl_site_screen_task(struct fl_site *site, struct fl_site_run *run, const struct fl_task *task,
			 struct fl_result *result)
{
	struct fl_error why;

	*result = (struct fl_result){ task->name };

	const enum fl_code code = screen(site, run, task, result, &why);

	if (code > FL_NO)
		fl_result_fail_here(result, &why);
	return code != FL_NO;
}

static enum fl_code protect(struct fl_site *site, const struct fl_task *task,
			    struct fl_result *result, struct fl_error *err)
{
	FL_TRY(fl_guard_release(site, task, result, err));
	return task->message ? fl_site_mask(site, task, result, err) : FL_OK;
}

/* A reason may quote the trainer or a value, so under a budget it stays at the site. */
static void withhold_reason(const struct fl_site *site, const struct fl_task *task,
			    struct fl_result *result)
{
	char *place = fl_format("%s: round %u", task->run, task->name.round);

	fl_warn_of_failure(site->options->observer, place, result->reason, site->home, task->site);
	free(place);
	fl_result_free(result);
	result->name = task->name;
	fl_result_fail(result, FL_FAILED, "the site keeps a privacy budget, and does not say why");
}

bool fl_site_screen_result(struct fl_site *site, const struct fl_task *task,
			   struct fl_result *result)
{
	struct fl_error why;

	if (task->action != FL_TRAIN || (!site->ledger && !task->message))
		return false;
	if (result->ending == FL_DONE && protect(site, task, result, &why) != FL_OK) {
		fl_result_fail_here(result, &why);
		if (fl_kept_discard(site->home, task, site->folder.store.flags, &why) != FL_OK)
			fl_warn(site->options->observer, "%s", why.message);
	}
	result->is_in_doubt &= !site->ledger;
	if (site->ledger && result->ending != FL_DONE)
		withhold_reason(site, task, result);
	return true;
}
