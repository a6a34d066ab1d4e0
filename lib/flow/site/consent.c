#include "flow/site/consent.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/file.h"
#include "flow/runner/attempt.h"
#include "flow/task/shell.h"

enum fl_code fl_consent_to_orders(const struct fl_site *site, const struct fl_orders *orders,
				  struct fl_error *err)
{
	const char *const admins = site->options->admins.data;
	const char *const *glob = site->options->runs;

	while (*glob && fnmatch(*glob, orders->run, 0) != 0)
		glob++;
	if (*site->options->runs && !*glob)
		return fl_fail(err, FL_EDENIED, "the site's --allow-runs leaves out the run %s",
			       orders->run);
	if (admins && !orders->admin)
		return fl_fail(
			err, FL_EDENIED,
			"the site has --allow-admins, and no admin signed the orders; give a current fl-run an admin's --kit");
	if (admins && !fl_mail_list_has(admins, orders->admin))
		return fl_fail(err, FL_EDENIED, "the site's --allow-admins leaves out %s",
			       orders->admin);
	return FL_OK;
}

/* `task` is NULL for a model that is sent again after its task has left the orders. */
static void put_question(struct fl_buffer *line, const char *stage, const struct fl_orders *orders,
			 uint32_t round, const struct fl_task *task)
{
	fl_put(line, "stage", stage);
	fl_put(line, "run", orders->run);
	fl_put_u64(line, "round", round);
	fl_put_given(line, "admin", orders->admin);
	fl_put(line, "sealed", orders->party_count ? "yes" : "no");
	fl_put(line, "secure", orders->is_secure ? "yes" : "no");
	fl_put(line, "signed", orders->entry ? "yes" : "no");
	fl_put_given(line, "unattended", orders->handout ? "yes" : NULL);
	if (!task)
		return;
	fl_put(line, "action", fl_action_names[task->action]);
	fl_put_u64(line, "rounds", task->rounds);
	fl_put_given(line, "rule", task->recipe);
	fl_put_given(line, "params", task->params);
}

static enum fl_code ask(const struct fl_site *site, struct fl_buffer *question, const char *file,
			const char *what, struct fl_error *err)
{
	const struct fl_site_options *options = site->options;
	struct fl_buffer variables = { 0 };

	fl_put_end(question);
	if (file)
		fl_buffer_printf(&variables, "FL_MODEL=%s%c", file, '\0');

	const enum fl_code code = fl_shell_run(
		&(struct fl_shell_call){ "--approve", options->approve, question, &variables,
					 options->time_limit ? options->time_limit :
							       FL_DEFAULT_TIME_LIMIT,
					 options->stop, options->observer },
		NULL, err);

	fl_buffer_free(&variables);
	if (code == FL_OK || fl_is_readable(options->stop))
		return code;
	return fl_fail(err, FL_EDENIED, "the site's --approve refused %s: %s", what, err->message);
}

enum fl_code fl_approve_task(struct fl_site *site, struct fl_site_run *run,
			     const struct fl_task *task, struct fl_error *err)
{
	struct fl_buffer question = { 0 };

	if (!site->options->approve)
		return FL_OK;
	put_question(&question, "task", &run->orders, task->name.round, task);

	const uint64_t asked =
		fl_checksum(question.data, question.size, task->token ^ fl_task_checksum(task));
	const enum fl_code code =
		asked == run->approved ? FL_OK : ask(site, &question, NULL, "the task", err);

	if (code == FL_OK)
		run->approved = asked;
	fl_buffer_free(&question);
	return code;
}

/* The path is absolute, so that the command may change its folder. The caller frees *file. */
static enum fl_code put_file(struct fl_buffer *line, struct fl_site *site,
			     const struct fl_finished_task *finished, char **file,
			     struct fl_error *err)
{
	const struct fl_store *store = &site->folder.store;
	struct fl_model_digest digest;

	FL_TRY(fl_digest_stored(&site->digests, store, &finished->result.model, &digest, err));

	char *path = fl_store_path(store, &digest.label);

	*file = realpath(path, NULL);
	free(path);
	if (!*file)
		return fl_fail_errno(err, "%s", store->folder);
	fl_put(line, "for", fl_audience_names[finished->audience]);
	fl_put(line, "file", *file);
	fl_put_u64(line, "bytes", digest.bytes);
	fl_put(line, "sha256", digest.sha256);
	return FL_OK;
}

/* A refusal, a delivery's answer and the letters of a secure round hold nothing from the data. */
enum fl_code fl_approve_result(struct fl_site *site, const struct fl_site_run *run,
			       struct fl_finished_task *finished, struct fl_error *err)
{
	const struct fl_result *result = &finished->result;
	struct fl_buffer question = { 0 };
	char *file = NULL;

	if (!site->options->approve || finished->is_approved || result->is_refused ||
	    !(*result->model.text || result->report || result->reason))
		return FL_OK;
	put_question(&question, "send", &run->orders, result->name.round,
		     fl_orders_task(&run->orders, result->name));
	fl_put(&question, "status", result->reason ? "failed" : "ok");
	fl_put_given(&question, "report", result->report);
	fl_put_given(&question, "reason", result->reason);
	fl_put_given(&question, "log", result->log);

	enum fl_code code =
		*result->model.text ? put_file(&question, site, finished, &file, err) : FL_OK;

	if (code == FL_OK)
		code = ask(site, &question, file, "to send the result", err);
	finished->is_approved = code == FL_OK;
	fl_buffer_free(&question);
	free(file);
	return code;
}

void fl_result_refuse(struct fl_result *result, const struct fl_error *why)
{
	const struct fl_result refusal = { result->name, .task_checksum = result->task_checksum,
					   .is_refused = true };

	fl_result_free(result);
	*result = refusal;
	fl_result_fail(result, FL_FAILED, "%s", why->message);
}
