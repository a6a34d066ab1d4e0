#include "flow/site/screen.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "flow/runner/trainer_log.h"
#include "flow/site/consent.h"
#include "flow/site/guard.h"
#include "flow/site/secure.h"
#include "flow/task/boxes.h"
#include "flow/task/kept.h"
#include "flow/task/packs.h"

/* Keeping a run's result lets nothing out, so any run may ask for that. */
static bool suits_secure_site(const struct fl_site_run *run, const struct fl_task *task)
{
	return task->message || task->action == FL_KEEP ||
	       (task->action == FL_EVALUATE && run->orders.is_secure);
}

static void forget_forbidden_results(const struct fl_site *site, struct fl_orders *orders)
{
	for (size_t i = orders->finished_count; i-- > 0;) {
		struct fl_result *result = &orders->finished[i].result;
		const bool is_plain = *result->model.text ? !fl_label_is_box(&result->model) :
							    result->report && !orders->is_secure;

		if ((site->options->is_secure && is_plain) ||
		    (result->log && !site->options->shared_lines) ||
		    (site->ledger && !result->is_guarded &&
		     (*result->model.text || result->report || result->reason)))
			fl_orders_remove_finished(orders, &orders->finished[i]);
	}
}

enum fl_code fl_site_screen_stored(struct fl_site *site, struct fl_error *err)
{
	struct fl_site_run *run;

	STAILQ_FOREACH(run, &site->folder.runs, all) {
		forget_forbidden_results(site, &run->orders);
		if (fl_consent_to_orders(site, &run->orders, err) == FL_OK)
			continue;
		if (run->orders.is_secure)
			FL_TRY(fl_site_erase_secrets(site, run, err));
		fl_site_run_clear(run);
	}
	return FL_OK;
}

/* A server could make another model that has the same label, but not the same SHA-256. */
static enum fl_code check_signed_input(struct fl_site *site, const struct fl_task_input *input,
				       struct fl_error *err)
{
	struct fl_model_digest digest;

	FL_TRY(fl_digest_stored(&site->digests, &site->folder.store, &input->model, &digest, err));
	if (fl_text_is(digest.sha256, input->sha256))
		return FL_OK;

	char *path = fl_store_path(&site->folder.store, &input->model);
	const enum fl_code code = fl_remove_tree(path, err);

	free(path);
	FL_TRY(code);
	return fl_fail(err, FL_EDATA, "%s: altered: it is not the model that the admin signed",
		       input->model.text);
}

/* FL_NO if a runner is to do the task. */
static enum fl_code screen(struct fl_site *site, struct fl_site_run *run,
			   const struct fl_task *task, struct fl_result *result,
			   struct fl_error *err)
{
	if (site->options->is_secure && !suits_secure_site(run, task))
		return fl_fail(err, FL_EDENIED,
			       "the site lets out only the boxes of fl-run --secure");
	for (size_t i = 0; i < task->input_count; i++)
		if (task->inputs[i].sha256)
			FL_TRY(check_signed_input(site, &task->inputs[i], err));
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
	if (result->reason)
		return FL_OK;
	if (task->message)
		return fl_site_mask(site, task, result, err);

	char *path = fl_store_path(&site->folder.store, &result->model);
	const enum fl_code code =
		fl_update_quantise(&site->folder.store, task, path, &result->model, err);

	free(path);
	return code == FL_NO ? FL_OK : code;
}

bool fl_site_screen_result(struct fl_site *site, const struct fl_task *task,
			   struct fl_result *result)
{
	struct fl_error why;

	if (task->action != FL_TRAIN || (!site->ledger && !task->message && !task->packs))
		return false;
	if (protect(site, task, result, &why) == FL_OK)
		return true;
	fl_result_fail_here(result, &why);
	if (fl_kept_discard(site->home, task, site->folder.store.flags, &why) != FL_OK)
		fl_warn(site->options->observer, "%s", why.message);
	return true;
}
