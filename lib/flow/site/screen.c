#include "flow/site/screen.h"

#include <stdlib.h>

#include "base/memory.h"
#include "flow/runner/attempt.h"
#include "flow/site/guard.h"
#include "flow/site/secure.h"
#include "flow/task/boxes.h"
#include "flow/task/kept.h"

/* Keeping a run's result lets nothing out, so any run may ask for that. */
static bool suits_secure_site(const struct fl_site_run *run, const struct fl_task *task)
{
	return task->message || task->action == FL_KEEP ||
	       (task->action == FL_EVALUATE && run->orders.is_secure);
}

void fl_site_screen_stored(struct fl_site *site)
{
	struct fl_site_run *run;

	STAILQ_FOREACH(run, &site->folder.runs, all)
		for (size_t i = run->orders.finished_count; i-- > 0;) {
			const struct fl_result *result = &run->orders.finished[i].result;
			const bool is_plain = *result->model.text ?
						      !fl_label_is_box(&result->model) :
						      result->report && !run->orders.is_secure;

			if ((site->options->is_secure && is_plain) ||
			    (site->ledger && !result->is_guarded &&
			     (*result->model.text || result->report || result->reason)))
				fl_orders_remove_finished(&run->orders, &run->orders.finished[i]);
		}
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
	/* A secure run gives other tasks only after its last round. */
	if (run->orders.is_secure)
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
	if (site->ledger && result->reason) {
		char *place =
			fl_format("%s: round %u: sending noise alone", task->run, task->name.round);

		fl_warn_of_failure(site->options->observer, place, result->reason, site->home,
				   task->site);
		free(place);
	}
	if (site->ledger)
		FL_TRY(fl_guard_release(site, task, result, err));
	return task->message && !result->reason ? fl_site_mask(site, task, result, err) : FL_OK;
}

bool fl_site_screen_result(struct fl_site *site, const struct fl_task *task,
			   struct fl_result *result)
{
	struct fl_error why;

	if (task->action != FL_TRAIN || (!site->ledger && !task->message))
		return false;
	if (protect(site, task, result, &why) == FL_OK)
		return true;
	fl_result_fail_here(result, &why);
	if (fl_kept_discard(site->home, task, site->folder.store.flags, &why) != FL_OK)
		fl_warn(site->options->observer, "%s", why.message);
	return true;
}
