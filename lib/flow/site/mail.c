#include "flow/site/mail.h"

#include <stdlib.h>

#include "flow/task/boxes.h"
#include "flow/task/kept.h"
#include "flow/task/params.h"
#include "net/wire.h"

struct fl_mail_item fl_site_run_item(const struct fl_site_run *run, const char *name)
{
	return (struct fl_mail_item){ .run = run->orders.run,
				      .token = run->orders.token,
				      .name = name };
}

enum fl_code fl_site_send_word(struct fl_site *site, const struct fl_mail_item *run,
			       struct fl_site_word word, struct fl_error *err)
{
	struct fl_buffer *line = &site->word;

	fl_buffer_resize(line, 0);
	fl_put(line, "kind", "word");
	fl_put(line, "run", run->run);
	fl_put_checksum(line, "token", run->token);
	fl_put_u64(line, "round", word.round);
	fl_put_given(line, "action", word.action);
	fl_put_given(line, "error", word.error);
	fl_put_given(line, "done", word.is_done ? "yes" : NULL);
	fl_put_end(line);
	return fl_mail_is_up(&site->client.mail) ?
		       fl_mail_tell(&site->client.mail, line, NULL, err) :
		       FL_OK;
}

/* End `line`, send it as a letter, and free it and `readers`. If the run is not open at the server
 * the letter is dropped, since the coordinator will ask again. */
static enum fl_code send_line(struct fl_site *site, struct fl_mail_item letter,
			      struct fl_buffer *line, struct fl_readers readers,
			      struct fl_error *err)
{
	fl_put_end(line);

	const enum fl_code code = fl_send_letter(&site->client, letter, line, &readers, err);

	fl_buffer_free(line);
	free(readers.items);
	return code == FL_NO ? FL_OK : code;
}

/* Tell the coordinator that its orders cannot be followed. `lacked` lists missing models, or is
 * NULL. */
static enum fl_code report_trouble(struct fl_site *site, const struct fl_mail_item *about,
				   const struct fl_error *why, const char *lacked,
				   struct fl_error *err)
{
	const struct fl_mail_item letter = { about->run, about->token, .name = FL_TROUBLE_LETTER };
	const struct fl_site_run *run = fl_site_run_named(&site->folder, about->run);
	struct fl_buffer line = { 0 };

	fl_warn(site->options->observer, "%s: %s", about->run, why->message);
	fl_put(&line, "reason", why->message);
	fl_put_given(&line, "lacks", lacked);
	if (run && run->orders.token == about->token)
		fl_put_u64(&line, "serial", run->orders.serial);
	FL_TRY(send_line(site, letter, &line, (struct fl_readers){ 0 }, err));
	return fl_site_send_word(site, about, (struct fl_site_word){ .error = why->message }, err);
}

static enum fl_code send_model(struct fl_site *site, const struct fl_site_run *run,
			       const struct fl_finished_task *finished, bool must_replace,
			       struct fl_error *err)
{
	const struct fl_label *label = &finished->result.model;
	const bool is_sealed =
		fl_label_is_box(label) ? run->orders.seals_boxes : run->orders.party_count > 0;
	struct fl_readers readers = is_sealed ?
					    fl_orders_readers(&run->orders, finished->audience) :
					    (struct fl_readers){ 0 };
	const enum fl_code code =
		is_sealed && !readers.count ?
			fl_fail(err, FL_EDATA, "%s: nobody to seal it to", label->text) :
			fl_send_model(&site->client, fl_site_run_item(run, NULL), label, &readers,
				      must_replace, err);

	free(readers.items);
	return code == FL_NO ? FL_OK : code;
}

/* A model that cannot be sent, as past the quota, turns the result into a failure, which leaves no
 * kept state. If the link or the server is at fault, the result waits. FL_NO if the store has
 * lost the model. */
static enum fl_code send_result(struct fl_site *site, const struct fl_site_run *run,
				struct fl_finished_task *finished, struct fl_error *err)
{
	char name[FL_TASK_NAME_SIZE];
	struct fl_buffer line = { 0 };

	if (*finished->result.model.text && send_model(site, run, finished, false, err) != FL_OK) {
		if (!fl_mail_is_up(&site->client.mail) && err->code != FL_EIO)
			return fl_failure(err);
		if (!fl_store_has(&site->folder.store, &finished->result.model))
			return FL_NO;
		fl_warn(site->options->observer, "%s: %s", run->orders.run, err->message);
		fl_result_fail(&finished->result, FL_FAILED, "%s", err->message);

		const struct fl_task *task = fl_orders_task(&run->orders, finished->result.name);

		if (task && task->action == FL_TRAIN)
			FL_TRY(fl_kept_discard(site->home, task, site->folder.store.flags, err));
	}
	fl_result_put(&line, &finished->result);
	FL_TRY(send_line(site,
			 fl_site_run_item(run, fl_print_task_name(name, finished->result.name)),
			 &line, fl_orders_readers(&run->orders, FL_FOR_COORDINATOR), err));
	return fl_site_run_mark_sent(&site->folder, run, finished, err);
}

/* Send a model again, and say whether the site still had it. */
static enum fl_code resend(struct fl_site *site, const struct fl_site_run *run,
			   struct fl_error *err)
{
	const struct fl_orders *orders = &run->orders;
	const struct fl_label wanted = fl_label_short(&orders->resend);
	struct fl_buffer line = { 0 };
	bool has_it = false;

	for (size_t i = orders->finished_count; i-- > 0 && !has_it;) {
		const struct fl_label *model = &orders->finished[i].result.model;

		if (!fl_label_is(model, wanted.text))
			continue;
		if (send_model(site, run, &orders->finished[i], true, err) != FL_OK &&
		    !fl_mail_is_up(&site->client.mail))
			return fl_failure(err);
		has_it = fl_store_has(&site->folder.store, model);
	}
	fl_put(&line, "model", wanted.text);
	fl_put_given(&line, "lost", has_it ? NULL : "yes");
	return send_line(site, fl_site_run_item(run, FL_RESENT_LETTER), &line,
			 (struct fl_readers){ 0 }, err);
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
		const struct fl_opener opener = { coordinator && maker ? maker : coordinator,
						  coordinator, orders->keys, orders->key_count };
		struct fl_error fault;

		if (fl_take_model(&site->client, model, &task->inputs[i].model, &opener, &fault) ==
		    FL_OK)
			continue;
		*why = fault;
		if (!fl_mail_is_up(&site->client.mail))
			return fl_failure(why);
		if (fault.code != FL_EIO)
			fl_buffer_printf(lacked, "%s%s", lacked->size ? "," : "", name.text);
	}
	return FL_OK;
}

static enum fl_code prepare(struct fl_site *site, const struct fl_site_run *run,
			    struct fl_error *err)
{
	const struct fl_orders *orders = &run->orders;
	const struct fl_mail_item about = fl_site_run_item(run, NULL);
	struct fl_buffer lacked = { 0 };
	struct fl_error why = { FL_OK };
	enum fl_code code = *orders->resend.text ? resend(site, run, err) : FL_OK;

	for (size_t i = 0; i < orders->task_count && code == FL_OK; i++)
		if (!fl_orders_finished(orders, orders->tasks[i]->name) &&
		    (code = fetch_inputs(site, run, orders->tasks[i], &lacked, &why)) != FL_OK)
			*err = why;
	if (code == FL_OK && why.code != FL_OK)
		code = report_trouble(site, &about, &why, lacked.data, err);
	fl_buffer_free(&lacked);
	return code;
}

enum fl_code fl_site_send_results(struct fl_site *site, struct fl_error *err)
{
	struct fl_site_run *run;

	STAILQ_FOREACH(run, &site->folder.runs, all)
		for (size_t i = 0; i < run->orders.finished_count; i++) {
			struct fl_finished_task *finished = &run->orders.finished[i];
			const enum fl_code code =
				finished->is_sent ? FL_OK : send_result(site, run, finished, err);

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
	if (is_same_run && orders->serial < run->orders.serial)
		return fl_fail(err, FL_EDATA, "orders: replayed: the site has had later ones");
	if (!letter->card && (site->options->is_private || orders->party_count ||
			      (is_same_run && run->orders.party_count)))
		return fl_fail(err, FL_EDENIED, "orders: not sealed, and only sealed ones count");
	for (size_t i = 0; i < orders->task_count; i++)
		if (!fl_text_is(orders->tasks[i]->site, site->client.site))
			return fl_fail(err, FL_EDATA, "orders: they are another site's");
	return FL_OK;
}

static enum fl_code accept_orders(struct fl_site *site, struct fl_orders *orders, uint64_t serial,
				  struct fl_error *err)
{
	struct fl_site_run *run = fl_site_run_renew(&site->folder, orders);

	run->letter = serial;
	FL_TRY(prepare(site, run, err));
	site->needs_pruning = true;
	return fl_site_run_save(&site->folder, run, err);
}

static enum fl_code take_orders(struct fl_site *site, const struct fl_mail_item *address,
				struct fl_error *err)
{
	struct fl_orders orders = { 0 };
	struct fl_letter letter;
	enum fl_code code = fl_take_letter(&site->client, address, false, &letter, err);

	if (code == FL_OK && fl_orders_parse(&orders, letter.text.data, err) != FL_OK)
		code = fl_fail_at(err, "orders");
	if (code == FL_OK)
		code = check_orders(site, letter.item, &orders, err);
	if (code == FL_OK) {
		code = accept_orders(site, &orders, letter.item->serial, err);
	} else if (letter.item && fl_mail_is_up(&site->client.mail)) {
		const struct fl_error why = *err;

		code = report_trouble(site, address, &why, NULL, err);
	}
	if (code == FL_OK)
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
	if (address.from || address.is_model || !fl_text_is(address.name, FL_ORDERS_LETTER))
		return FL_OK;
	return take_orders(site, &address, err);
}
