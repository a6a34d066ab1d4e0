#include "flow/site/mail.h"

#include <stdlib.h>

#include "audit/history.h"
#include "base/memory.h"
#include "flow/mailbox/mail_models.h"
#include "flow/site/consent.h"
#include "flow/site/receipts.h"
#include "flow/site/send.h"
#include "flow/site/transfers.h"
#include "flow/site/unattended.h"
#include "flow/site/work.h"
#include "flow/task/params.h"
#include "net/wire.h"

struct download {
	struct fl_site *site;
	struct fl_transfer transfer;
};

static enum fl_code log_download(void *context, const char *path, const struct fl_label *label,
				 struct fl_error *err)
{
	const struct download *download = context;
	struct fl_model_digest digest;

	FL_TRY(fl_digest_model(&download->site->digests, path, label, &digest, err));
	return fl_log_model(download->site, download->transfer, &digest, err);
}

/* Fetch a task's inputs. The last failure is left in *why, and unless our own disk is at fault,
 * each input that fails is added to `lacked`. */
static enum fl_code fetch_inputs(struct fl_site *site, const struct fl_site_run *run,
				 const struct fl_task *task, struct fl_buffer *lacked,
				 struct fl_error *why)
{
	const struct fl_orders *orders = &run->orders;

	for (size_t i = 0; i < task->input_count; i++) {
		const struct fl_label name = fl_label_short(&task->inputs[i].model);
		struct fl_mail_item model = fl_site_run_item(run, NULL);
		const char *maker = model.from = task->inputs[i].maker;
		const char *coordinator = orders->party_count ? orders->parties[0].name : NULL;
		struct download download = { site,
					     { orders->run, task->name.round,
					       .peer = maker ? maker :
							       fl_coordinator_name(orders) } };
		struct fl_model_request request = { &task->inputs[i].model,
						    { coordinator && maker ? maker : coordinator,
						      coordinator, orders->keys,
						      orders->key_count },
						    log_download,
						    &download };
		struct fl_error fault;

		request.may_be_lost = fl_task_needs_trainer(task) && !orders->handout && !maker;
		if (i == 0)
			request.difference = fl_input_difference(task);
		if (fl_take_model(&site->client, model, &request, &fault) == FL_OK)
			continue;
		*why = fault;
		if (!fl_mail_is_up(&site->client.mail))
			return fl_failure(why);
		if (fault.code != FL_EIO)
			fl_buffer_printf(lacked, "%s%s", lacked->size ? "," : "", name.text);
	}
	return FL_OK;
}

/* A task is approved before its models are fetched, so that a site which refuses it gets none. */
static enum fl_code prepare_task(struct fl_site *site, struct fl_site_run *run,
				 const struct fl_task *task, struct fl_buffer *lacked,
				 struct fl_error *why, struct fl_error *err)
{
	struct fl_result refusal = { task->name };
	const enum fl_code code = fl_approve_task(site, run, task, err);

	if (code == FL_EDENIED) {
		fl_result_refuse(&refusal, err);
		return fl_site_record_result(site, run, refusal, err);
	}
	FL_TRY(code);
	return fetch_inputs(site, run, task, lacked, why) == FL_OK ? FL_OK : (*err = *why).code;
}

static enum fl_code prepare(struct fl_site *site, struct fl_site_run *run, struct fl_error *err)
{
	const struct fl_orders *orders = &run->orders;
	const struct fl_mail_item about = fl_site_run_item(run, NULL);
	struct fl_buffer lacked = { 0 }, letter = { 0 };
	struct fl_error why = { FL_OK };
	enum fl_code code = *orders->resend.text ? fl_site_resend(site, run, err) : FL_OK;

	for (size_t i = 0; i < orders->task_count && code == FL_OK; i++)
		if (!fl_orders_finished(orders, orders->tasks[i]->name))
			code = prepare_task(site, run, orders->tasks[i], &lacked, &why, err);
	run->had_inputs = code == FL_OK && why.code == FL_OK;
	if (code == FL_OK && why.code != FL_OK && orders->handout) {
		struct fl_result failure = { orders->tasks[0]->name };

		/* Nobody is there to send the model again, and the others must not wait. */
		fl_result_fail_here(&failure, &why);
		code = fl_site_record_result(site, run, failure, err);
	} else if (code == FL_OK && why.code != FL_OK) {
		fl_put_given(&letter, "lacks", lacked.data);
		code = fl_site_send_trouble(site, &about, &why, &letter, err);
	}
	fl_buffer_free(&lacked);
	return code;
}

static enum fl_code take_up(struct fl_site *site, struct fl_site_run *run, struct fl_error *err)
{
	FL_TRY(prepare(site, run, err));
	site->needs_pruning = true;
	return fl_site_run_save(&site->folder, run, err);
}

/* A run that gets a new task moves to the end of the list, so the walk begins again. */
enum fl_code fl_site_follow_runs(struct fl_site *site, struct fl_error *err)
{
	for (struct fl_site_run *run = STAILQ_FIRST(&site->folder.runs); run;) {
		const enum fl_code code = fl_site_follow(site, run, err);

		if (code != FL_NO)
			FL_TRY(code == FL_OK ? take_up(site, run, err) : code);
		else if (run->had_inputs && fl_site_lacks_inputs(site, run))
			FL_TRY(prepare(site, run, err));
		run = code == FL_NO ? STAILQ_NEXT(run, all) : STAILQ_FIRST(&site->folder.runs);
	}
	return FL_OK;
}

enum fl_code fl_site_send_results(struct fl_site *site, struct fl_error *err)
{
	struct fl_site_run *run;

	STAILQ_FOREACH(run, &site->folder.runs, all)
		for (size_t i = 0;
		     i < run->orders.finished_count && (!run->orders.handout || run->letter); i++) {
			struct fl_finished_task *finished = &run->orders.finished[i];
			const enum fl_code code =
				finished->is_sent ? FL_OK :
						    fl_site_send_result(site, run, finished, err);

			if (code == FL_NO) {
				fl_warn(site->options->observer, "%s: %s; doing the task again",
					run->orders.run, err->message);
				fl_orders_remove_finished(&run->orders, finished);
				FL_TRY(prepare(site, run, err));
				return FL_NO;
			}
			FL_TRY(code);
		}
	return FL_OK;
}

/* Orders are a replay if the site has had later ones for the run. With --allow-admins, so are those
 * for an earlier run of this name, and those of a run that has ended, which would train again. */
static bool is_replay(const struct fl_site *site, const struct fl_orders *last,
		      const struct fl_orders *orders)
{
	if (!site->options->admins.size)
		return orders->token == last->token && orders->serial < last->serial;
	return orders->serial < last->serial ||
	       (orders->serial == last->serial && !last->task_count && !last->handout &&
		(orders->handout || (orders->task_count && orders->tasks[0]->action != FL_KEEP)));
}

static enum fl_code check_orders(const struct fl_site *site, const struct fl_mail_item *letter,
				 const struct fl_orders *orders, struct fl_error *err)
{
	const struct fl_site_run *run = fl_site_run_named(&site->folder, letter->run);
	const bool is_same_run = run && run->orders.token == letter->token;

	if (!fl_text_is(orders->run, letter->run) || orders->token != letter->token)
		return fl_fail(err, FL_EDATA, "orders: replayed: they are another run's");
	if (!fl_run_name_valid(orders->run))
		return fl_fail(err, FL_EDATA,
			       "orders: the run's name is not one that fl-run gives");
	if (run && is_replay(site, &run->orders, orders))
		return fl_fail(err, FL_EDATA, "orders: replayed: the site has had later ones");
	if (!letter->card && (site->options->is_private || orders->party_count ||
			      (is_same_run && run->orders.party_count)))
		return fl_fail(err, FL_EDENIED, "orders: not sealed, and only sealed ones count");
	for (size_t i = 0; i < orders->task_count; i++)
		if (!fl_text_is(orders->tasks[i]->site, site->client.site))
			return fl_fail(err, FL_EDATA, "orders: they are another site's");
	if (orders->entry && !site->client.card)
		return fl_fail(err, FL_EDENIED, "the run is signed, and the site has no --kit");
	return fl_site_check_handout(orders, err);
}

static enum fl_code check_entry(const char *line, struct fl_error *err)
{
	struct fl_statement entry;
	const enum fl_code code = fl_statement_parse(&entry, line, &fl_entry_format, err);

	fl_statement_free(&entry);
	return code == FL_OK && !strchr(line, '\n') ?
		       FL_OK :
		       fl_fail(err, FL_EDATA,
			       "the history's entry is not one that this site reads");
}

/* Who the admin is follows from the seal or the signature alone, whatever the text says. */
static enum fl_code read_orders(struct fl_site *site, const struct fl_letter *letter,
				struct fl_orders *orders, struct fl_error *err)
{
	const char *admin = letter->item->card ? letter->sealer.name : NULL;
	char *text = fl_strdup(letter->text.data);
	const enum fl_code code = fl_orders_parse(orders, text, err);

	free(text);
	free(orders->admin);
	orders->admin = NULL;
	FL_TRY(code);
	if (!admin && site->client.card)
		FL_TRY(fl_orders_find_signer(&admin, letter->text.data, &site->client,
					     &site->admins, err));
	orders->admin = admin ? fl_strdup(admin) : NULL;
	return orders->entry ? check_entry(orders->entry, err) : FL_OK;
}

static enum fl_code accept_orders(struct fl_site *site, struct fl_orders *orders, uint64_t serial,
				  struct fl_error *err)
{
	FL_TRY(fl_site_folder_check(&site->folder, err));
	FL_TRY(fl_site_keep_entry(site, orders, err));

	struct fl_site_run *run = fl_site_run_renew(&site->folder, orders);

	run->letter = serial;
	/* A stored task of an unattended run is looked at once it is known to be still wanted. */
	run->needs_review = true;
	return run->orders.handout ? fl_site_run_save(&site->folder, run, err) :
				     take_up(site, run, err);
}

/* A refusal names the orders' serial, so that it cannot be taken for the answer to later ones. */
static enum fl_code answer_orders(struct fl_site *site, const struct fl_letter *letter,
				  struct fl_orders *orders, struct fl_error *err)
{
	struct fl_buffer trouble = { 0 };
	struct fl_error why;
	const bool is_read = read_orders(site, letter, orders, &why) == FL_OK;
	const struct fl_transfer transfer = { letter->item->run,
					      orders->task_count ? orders->tasks[0]->name.round : 0,
					      .peer = fl_coordinator_name(orders) };

	FL_TRY(fl_log_letter(site, transfer, FL_ORDERS_LETTER, &letter->text, err));
	if (!is_read) {
		fl_error_prefix(&why, "orders");
	} else if (check_orders(site, letter->item, orders, &why) == FL_OK) {
		if (fl_consent_to_orders(site, orders, &why) == FL_OK)
			return accept_orders(site, orders, letter->item->serial, err);
		if (!orders->task_count && !*orders->resend.text && !orders->handout)
			return FL_OK;
		fl_put_u64(&trouble, "refused", orders->serial);
	}
	return fl_site_send_trouble(site, letter->item, &why, &trouble, err);
}

static enum fl_code take_orders(struct fl_site *site, const struct fl_mail_item *address,
				struct fl_error *err)
{
	struct fl_orders orders = { 0 };
	struct fl_letter letter;
	enum fl_code code = fl_take_letter(&site->client, address, NULL, &letter, err);

	if (code == FL_OK) {
		code = answer_orders(site, &letter, &orders, err);
	} else if (letter.item && fl_mail_is_up(&site->client.mail)) {
		const struct fl_error why = *err;

		code = fl_site_send_trouble(site, address, &why, &(struct fl_buffer){ 0 }, err);
	}

	const struct fl_site_run *run = fl_site_run_named(&site->folder, address->run);

	if (code == FL_OK && !(run && run->orders.handout && run->letter == letter.item->serial))
		code = fl_mail_acknowledge(&site->client.mail, letter.item->serial, err);
	fl_orders_free(&orders);
	fl_letter_free(&letter);
	return code == FL_NO ? FL_OK : code;
}

/* Note a run's end, unless the site has later orders, as when the run was opened again since. */
static enum fl_code note_end(struct fl_site *site, const struct fl_record *notice,
			     struct fl_error *err)
{
	struct fl_site_run *run = fl_site_run_named(&site->folder, fl_record_get(notice, "run"));
	uint64_t serial = 0;

	FL_TRY(fl_field_count(notice, "serial", FL_REQUIRED, INT64_MAX, &serial, err));
	if (run && run->letter <= serial)
		run->has_ended = true;
	return FL_OK;
}

enum fl_code fl_site_take_notice(struct fl_site *site, struct fl_error *err)
{
	struct fl_mail_item address;
	struct fl_record notice;

	FL_TRY(fl_mail_notice(&site->client.mail, &notice, err));
	if (fl_wire_is(&notice, "ended"))
		return note_end(site, &notice, err);
	if (!fl_wire_is(&notice, "mail"))
		return FL_OK;
	FL_TRY(fl_mail_item_parse(&address, &notice, err));
	if (address.from || address.is_model || address.is_shared ||
	    !fl_text_is(address.name, FL_ORDERS_LETTER))
		return FL_OK;
	return take_orders(site, &address, err);
}
