#include "flow/site/receipts.h"

#include <stdlib.h>

#include "audit/history.h"
#include "base/append.h"
#include "base/maths.h"
#include "base/memory.h"
#include "flow/task/report.h"

static enum fl_code store(const struct fl_site *site, const char *run, const char *statement,
			  bool sync, struct fl_error *err)
{
	char *path = fl_format(FL_SITE_RECEIPTS, site->home, run);
	struct fl_buffer line = { 0 };

	fl_buffer_add_text(&line, statement);
	fl_put(&line, "site", site->client.site);
	fl_put_end(&line);

	const enum fl_code code = fl_append_lines(
		path, &line, sync && !(site->options->output_flags & FL_OUTPUT_NO_SYNC), err);

	fl_buffer_free(&line);
	free(path);
	return code;
}

/* Before training, the entry is synced along with the receipt that follows it. */
enum fl_code fl_site_keep_entry(const struct fl_site *site, const struct fl_orders *orders,
				struct fl_error *err)
{
	const struct fl_site_run *run = fl_site_run_named(&site->folder, orders->run);

	if (!orders->entry || (run && fl_text_is(run->orders.entry, orders->entry)))
		return FL_OK;
	return store(site, orders->run, orders->entry,
		     !orders->task_count || orders->tasks[0]->action != FL_TRAIN, err);
}

static enum fl_code sign(struct fl_buffer *receipt, struct fl_site *site,
			 const struct fl_task *task, const struct fl_result *result,
			 const char *seen, struct fl_error *err)
{
	const struct fl_store *models = &site->folder.store;
	struct fl_model_digest base, update;
	char salt[FL_DIGEST_TEXT_SIZE];

	FL_TRY(fl_digest_stored(&site->digests, models, &task->inputs[0].model, &base, err));
	FL_TRY(fl_digest_stored(&site->digests, models, &result->model, &update, err));
	fl_site_receipt_put(receipt, &(struct fl_site_receipt){
					     task->run, task->token, task->name.round, task->site,
					     fl_if_nan(fl_report_weight(result->report), 1),
					     base.sha256, update.sha256, seen, fl_print_salt(salt),
					     site->ledger ? fl_ledger_spent(site->ledger) : 0,
					     site->options->budget.delta });
	FL_TRY(fl_statement_sign(receipt, &fl_receipt_format, &site->client.kit, err));
	return store(site, task->run, receipt->data, true, err);
}

enum fl_code fl_site_put_receipt(struct fl_buffer *line, struct fl_site *site,
				 const struct fl_orders *orders, const struct fl_result *result,
				 struct fl_error *err)
{
	const struct fl_task *task = fl_orders_task(orders, result->name);
	struct fl_buffer receipt = { 0 };
	struct fl_statement entry;

	if (!orders->entry || !site->client.card || !task || task->action != FL_TRAIN ||
	    !*result->model.text)
		return FL_OK;

	enum fl_code code = fl_statement_parse(&entry, orders->entry, &fl_entry_format, err);

	if (code == FL_OK)
		code = sign(&receipt, site, task, result, entry.sha256, err);
	if (code == FL_OK)
		fl_put(line, "receipt", receipt.data);
	fl_statement_free(&entry);
	fl_buffer_free(&receipt);
	return code;
}
