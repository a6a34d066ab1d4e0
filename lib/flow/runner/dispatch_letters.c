/* How the coordinator acts on the letters of sites. No letter can end the run: a bad one is asked
 * for again, and if that keeps failing, the site's tasks fail. */
#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/memory.h"
#include "flow/runner/dispatch.h"
#include "net/wire.h"

/* Count a bad exchange with the site. It gets its orders again, and answers them afresh. */
static void count_trouble(struct fl_dispatch *dispatch, struct fl_contact *site, const char *why)
{
	char *reason = fl_strndup(why, strnlen(why, 400));

	fl_text_make_printable(reason);
	if (++site->troubles == 1)
		fl_warn(dispatch->client.observer, "%s: %s; sending again", site->id, reason);
	site->is_stalled = site->troubles < FL_TROUBLES_MAX;
	if (!site->is_stalled) {
		site->troubles = 0;
		*site->resend.text = '\0';
		fl_dispatch_fail(dispatch, site, reason, false);
	}
	free(reason);
}

/* Replace a model that the server has lost: from our store if it is there, else from its maker. */
static enum fl_code replace_input(struct fl_dispatch *dispatch, struct fl_task_input *input,
				  struct fl_error *err)
{
	if (input->maker && !fl_store_has(dispatch->run->store, &input->model)) {
		fl_dispatch_ask_again(fl_roster_find(&dispatch->roster, input->maker),
				      &input->model);
		return FL_OK;
	}
	free((char *)input->maker);
	input->maker = NULL;
	return fl_dispatch_post_model(dispatch, &input->model, err);
}

/* A site that lacks a model gets it whole, since it may have lost the base of a difference. */
static enum fl_code replace_inputs(struct fl_dispatch *dispatch, struct fl_task *task,
				   const char *lacked, struct fl_error *err)
{
	task->held = (struct fl_label){ 0 };
	for (size_t i = 0; i < task->input_count; i++) {
		const struct fl_label name = fl_label_short(&task->inputs[i].model);

		if (fl_mail_list_has(lacked, name.text))
			FL_TRY(replace_input(dispatch, (struct fl_task_input *)&task->inputs[i],
					     err));
	}
	return FL_OK;
}

static enum fl_code on_trouble(struct fl_dispatch *dispatch, struct fl_contact *site,
			       const struct fl_record *line, struct fl_error *err)
{
	const char *reason = fl_record_get(line, "reason");
	const struct fl_pending_task *pending;
	uint64_t serial = 0, refused = 0;

	if (reason &&
	    fl_field_count(line, "refused", FL_REQUIRED, INT64_MAX, &refused, err) == FL_OK) {
		if (refused != site->serial)
			return FL_OK;
		if (*site->resend.text)
			fl_dispatch_give_up_model(dispatch, site);
		fl_dispatch_fail(dispatch, site, reason, true);
		return FL_OK;
	}
	if (fl_field_count(line, "serial", FL_OPTIONAL, INT64_MAX / 2, &serial, err) == FL_OK)
		dispatch->serial = FL_MAX(dispatch->serial, serial);
	TAILQ_FOREACH(pending, &dispatch->pending, all)
		if (pending->contact == site && !pending->has_result)
			FL_TRY(replace_inputs(dispatch, pending->task, fl_record_get(line, "lacks"),
					      err));
	count_trouble(dispatch, site, reason ? reason : "no reason was given");
	return FL_OK;
}

static void on_resent(struct fl_dispatch *dispatch, struct fl_contact *site,
		      const struct fl_record *line)
{
	if (!fl_label_is(&site->resend, fl_record_get(line, "model")))
		return;
	if (fl_field_yes(line, "lost"))
		fl_dispatch_give_up_model(dispatch, site);
	*site->resend.text = '\0';
}

/* Bring in a result's model, which costs nothing after a fetch that went well. If that fails, the
 * site must send it again. A failure of our own disk or of the link is returned, since the site is
 * not to blame. */
static enum fl_code collect_model(struct fl_dispatch *dispatch, struct fl_pending_task *pending,
				  struct fl_error *err)
{
	struct fl_mail *mail = &dispatch->client.mail;
	const enum fl_code code = fl_dispatch_take_update(dispatch, pending, err);

	if (code != FL_OK && (code == FL_EIO || !fl_mail_is_up(mail)))
		return code;
	pending->awaits_model = false;
	if (code == FL_OK) {
		pending->contact->troubles = 0;
		return FL_OK;
	}

	const uint64_t letter = pending->letter;

	fl_dispatch_ask_again(pending->contact, &pending->result.model);
	fl_result_free(&pending->result);
	pending->has_result = false;
	pending->letter = 0;
	count_trouble(dispatch, pending->contact, err->message);
	return letter ? fl_mail_acknowledge(mail, letter, err) : FL_OK;
}

enum fl_code fl_dispatch_collect(struct fl_dispatch *dispatch, struct fl_error *err)
{
	struct fl_pending_task *pending;
	eventfd_t unused;

	eventfd_read(dispatch->fetched, &unused);
	TAILQ_FOREACH(pending, &dispatch->pending, all)
		if (pending->fetch && fl_fetch_has_ended(pending->fetch)) {
			dispatch->client.mail.received += fl_fetch_end(pending->fetch);
			pending->fetch = NULL;
			FL_TRY(collect_model(dispatch, pending, err));
		}
	TAILQ_FOREACH(pending, &dispatch->pending, all)
		if (pending->awaits_model && !pending->fetch &&
		    !fl_dispatch_fetch_update(dispatch, pending))
			FL_TRY(collect_model(dispatch, pending, err));
	return FL_OK;
}

/* On FL_OK the pending task has taken over the result. FL_NO if the result is not wanted. */
static enum fl_code accept_result(struct fl_dispatch *dispatch, struct fl_contact *site,
				  struct fl_result *result, uint64_t serial, struct fl_error *err)
{
	struct fl_pending_task *pending = fl_dispatch_find(dispatch, result->name);

	if (!pending || pending->contact != site || pending->has_result)
		return FL_NO;
	if (result->task_checksum && result->task_checksum != fl_task_checksum(pending->task)) {
		count_trouble(dispatch, site, "its result was made from other inputs");
		return FL_NO;
	}
	if (result->ending == FL_DONE &&
	    fl_task_makes_model(pending->task) != (*result->model.text != '\0'))
		fl_result_fail(result, FL_FAILED, "the site's result does not fit its task");
	if (fl_plan_compresses(dispatch->run->plan) && fl_task_needs_trainer(pending->task)) {
		site->held = pending->task->inputs[0].model;
		site->held_round = pending->task->name.round;
		dispatch->newest_round = FL_MAX(dispatch->newest_round, site->held_round);
	}
	pending->awaits_model =
		*result->model.text && pending->task->audience == FL_FOR_COORDINATOR;
	if (!pending->awaits_model)
		site->troubles = 0;
	pending->has_result = true;
	pending->result = *result;
	pending->letter = serial;
	*result = (struct fl_result){ 0 };
	return FL_OK;
}

/* FL_NO if the letter can be acknowledged now. A result's is acknowledged once it is taken. */
static enum fl_code act_on(struct fl_dispatch *dispatch, struct fl_contact *site,
			   struct fl_letter *letter, struct fl_error *err)
{
	const char *name = letter->item->name;
	struct fl_result result = { 0 };
	struct fl_record line;
	enum fl_code code = FL_NO;

	fl_buffer_resize(&letter->text, strcspn(letter->text.data, "\n"));

	const bool is_record = fl_record_parse(&line, letter->text.data, FL_KEYS_MAX, err) == FL_OK;

	if (is_record && fl_text_is(name, FL_TROUBLE_LETTER))
		FL_TRY(on_trouble(dispatch, site, &line, err));
	else if (is_record && fl_text_is(name, FL_RESENT_LETTER))
		on_resent(dispatch, site, &line);
	else if (is_record && fl_result_parse(&result, &line, err) == FL_OK)
		code = accept_result(dispatch, site, &result, letter->item->serial, err);
	else
		count_trouble(dispatch, site, err->message);
	fl_result_free(&result);
	return code;
}

static enum fl_code read_letter(struct fl_dispatch *dispatch, const struct fl_mail_item *address,
				struct fl_error *err)
{
	struct fl_contact *site = fl_roster_find(&dispatch->roster, address->from);
	const bool is_sealed = dispatch->client.card &&
			       !fl_text_is(address->name, FL_TROUBLE_LETTER) &&
			       !fl_text_is(address->name, FL_RESENT_LETTER);
	struct fl_letter letter;
	enum fl_code code =
		fl_take_letter(&dispatch->client, address,
			       is_sealed ? &(struct fl_opener){ 0 } : NULL, &letter, err);

	if (code == FL_OK) {
		code = act_on(dispatch, site, &letter, err);
	} else if (letter.item && fl_mail_is_up(&dispatch->client.mail)) {
		count_trouble(dispatch, site, err->message);
		code = FL_NO;
	}
	if (code == FL_NO)
		code = letter.item ? fl_mail_acknowledge(&dispatch->client.mail,
							 letter.item->serial, err) :
				     FL_OK;
	fl_letter_free(&letter);
	return code;
}

static bool awaits(const struct fl_dispatch *dispatch, const char *site)
{
	const struct fl_pending_task *pending;

	TAILQ_FOREACH(pending, &dispatch->pending, all)
		if (!pending->has_result && fl_text_is(pending->contact->id, site))
			break;
	return pending;
}

/* The run stops, since going on would record the site as failed or late for the server's fault. */
static enum fl_code on_fault(const struct fl_dispatch *dispatch, const struct fl_record *notice,
			     struct fl_error *err)
{
	const char *site = fl_record_get(notice, "site"), *why = fl_record_get(notice, "message");

	if (!awaits(dispatch, site))
		return FL_OK;
	return fl_fail(
		err, FL_ELATER,
		"%s: the server cannot write what %s sends: %s; once it can, the same command goes on",
		dispatch->client.mail.dialer.address.text, site, why ? why : "");
}

static enum fl_code on_site(struct fl_dispatch *dispatch, const struct fl_record *notice,
			    struct fl_error *err)
{
	const char *id = fl_record_get(notice, "site");

	dispatch->has_news = true;
	dispatch->keyring.knows_members = false;
	FL_TRY(fl_roster_update(&dispatch->roster, notice, &dispatch->client, err));

	struct fl_contact *site = fl_roster_find(&dispatch->roster, id);

	if (fl_field_yes(notice, "returned"))
		site->needs_orders |= awaits(dispatch, id) || *site->resend.text;
	return FL_OK;
}

enum fl_code fl_dispatch_take_notice(struct fl_dispatch *dispatch, struct fl_error *err)
{
	struct fl_mail_item address;
	struct fl_record notice;

	FL_TRY(fl_mail_notice(&dispatch->client.mail, &notice, err));
	if (fl_wire_is(&notice, "site"))
		return on_site(dispatch, &notice, err);
	if (fl_wire_is(&notice, "fault"))
		return on_fault(dispatch, &notice, err);
	FL_TRY(fl_mail_item_parse(&address, &notice, err));
	dispatch->has_news |= address.is_shared;
	if (!address.from || address.is_shared || address.token != dispatch->run->token ||
	    !fl_text_is(address.run, dispatch->run->plan->name))
		return FL_OK;
	return read_letter(dispatch, &address, err);
}
