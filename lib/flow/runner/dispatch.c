#include "flow/runner/dispatch.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "flow/mailbox/orders.h"
#include "keys/certificate.h"
#include "select/site_row.h"

void fl_dispatch_add(struct fl_dispatch *dispatch, const struct fl_task *task)
{
	struct fl_pending_task *pending = fl_alloc(1, sizeof(*pending));

	pending->task = fl_task_copy(task);
	pending->contact = fl_roster_find(&dispatch->roster, task->site);
	pending->contact->needs_orders = true;
	TAILQ_INSERT_TAIL(&dispatch->pending, pending, all);
}

struct fl_pending_task *fl_dispatch_find(const struct fl_dispatch *dispatch,
					 struct fl_task_name name)
{
	struct fl_pending_task *pending;

	TAILQ_FOREACH(pending, &dispatch->pending, all)
		if (fl_same_task(pending->task->name, name))
			break;
	return pending;
}

void fl_dispatch_remove(struct fl_dispatch *dispatch, struct fl_pending_task *pending)
{
	dispatch->client.mail.received += fl_fetch_end(pending->fetch);
	TAILQ_REMOVE(&dispatch->pending, pending, all);
	fl_task_free(pending->task);
	fl_result_free(&pending->result);
	free(pending);
}

static void fail(struct fl_pending_task *pending, enum fl_ending ending, const char *reason)
{
	pending->has_result = true;
	pending->result.name = pending->task->name;
	fl_result_fail(&pending->result, ending, "%s", reason);
	if (pending->task->action != FL_KEEP) /* A delivery stays in the mailbox. */
		pending->contact->needs_orders = true;
}

void fl_dispatch_fail(struct fl_dispatch *dispatch, struct fl_contact *contact, const char *reason,
		      bool is_refused)
{
	struct fl_pending_task *pending;

	TAILQ_FOREACH(pending, &dispatch->pending, all)
		if (pending->contact == contact && !pending->has_result) {
			fail(pending, FL_FAILED, reason);
			pending->result.is_refused = is_refused;
		}
}

/* A server that has lost its spool needs time to hear from the sites again, hence `known_by`. */
void fl_dispatch_restart(struct fl_dispatch *dispatch)
{
	const struct fl_mail *mail = &dispatch->client.mail;
	struct fl_contact *contact;
	struct fl_pending_task *pending;

	dispatch->known_by = fl_monotonic() + mail->silence - mail->uptime;
	fl_buffer_resize(&dispatch->posted, 0);
	STAILQ_FOREACH(contact, &dispatch->roster, all) {
		contact->is_known = false;
		contact->needs_orders |= *contact->resend.text != '\0';
	}
	TAILQ_FOREACH(pending, &dispatch->pending, all) {
		pending->letter = 0;
		pending->contact->needs_orders |= !pending->has_result;
	}
}

bool fl_dispatch_is_gone(const struct fl_dispatch *dispatch, const struct fl_contact *contact)
{
	return contact->is_known ? !contact->is_online : dispatch->known_by == INFINITY;
}

void fl_dispatch_give_up_model(struct fl_dispatch *dispatch, struct fl_contact *maker)
{
	char *reason = fl_format(FL_MODEL_LOST, maker->resend.text, maker->id);
	struct fl_pending_task *pending;

	maker->lost = maker->resend;
	*maker->resend.text = '\0';
	TAILQ_FOREACH(pending, &dispatch->pending, all)
		for (size_t i = 0; i < pending->task->input_count && !pending->has_result; i++) {
			const struct fl_task_input *input = &pending->task->inputs[i];

			if (!fl_text_is(input->maker, maker->id) ||
			    !fl_text_is(input->model.text, maker->lost.text))
				continue;
			fail(pending, FL_FAILED, reason);
			pending->result.lost = maker->lost;
			pending->contact->troubles = 0;
		}
	free(reason);
}

void fl_dispatch_review(struct fl_dispatch *dispatch)
{
	struct fl_contact *contact;
	struct fl_pending_task *pending;
	bool awaits_models = false;

	if (fl_monotonic() >= dispatch->known_by)
		dispatch->known_by = INFINITY;
	TAILQ_FOREACH(pending, &dispatch->pending, all)
		if (!pending->has_result && fl_dispatch_is_gone(dispatch, pending->contact))
			fail(pending, FL_SILENT,
			     pending->contact->is_known ? "the site is offline" :
							  "the site has not connected");
	STAILQ_FOREACH(contact, &dispatch->roster, all) {
		if (*contact->resend.text && fl_dispatch_is_gone(dispatch, contact))
			fl_dispatch_give_up_model(dispatch, contact);
		awaits_models |= *contact->resend.text != '\0';
	}
	STAILQ_FOREACH(contact, &dispatch->roster, all)
		if (contact->is_stalled && !awaits_models) {
			contact->is_stalled = false;
			contact->needs_orders = true;
		}
}

void fl_dispatch_ask_again(struct fl_contact *maker, const struct fl_label *model)
{
	maker->resend = *model;
	*maker->lost.text = '\0';
	maker->needs_orders = true;
}

/* Whether all who may come to reduce the task's model can do without the tensors that are not
 * reduced. */
static bool may_be_partial(const struct fl_dispatch *dispatch, const struct fl_task *task)
{
	const struct fl_plan *plan = dispatch->run->plan;
	const struct fl_contact *contact;

	if (task->action != FL_TRAIN || !fl_choice_has_patterns(&plan->recipe.choice))
		return false;
	STAILQ_FOREACH(contact, &dispatch->roster, all)
		if (contact->orders_version < 2 &&
		    fl_contact_audiences(contact, plan) & 1U << task->audience)
			return false;
	return true;
}

/* Choose the model from which the task's input is sent as a difference. A site drops any model that
 * its orders leave out, so it holds its last input only until its next orders. A task that is
 * ordered again keeps the choice that it had. */
static void choose_packing(const struct fl_dispatch *dispatch, struct fl_task *task,
			   const struct fl_contact *contact)
{
	task->packs &= contact->orders_version >= 2;
	if (*contact->held.text && task->input_count && !task->inputs[0].maker)
		task->held = contact->held;
	if (contact->orders_version < 2 || !fl_store_has(dispatch->run->store, &task->held))
		task->held = (struct fl_label){ 0 };
}

enum fl_code fl_dispatch_begin_orders(struct fl_dispatch *dispatch, struct fl_orders *orders,
				      unsigned audiences, struct fl_error *err)
{
	const struct fl_plan *plan = dispatch->run->plan;

	orders->run = fl_strdup(plan->name);
	orders->token = dispatch->run->token;
	if (!dispatch->client.card)
		return FL_OK;
	fl_orders_add_party(orders,
			    (struct fl_addressee){ dispatch->self.name, dispatch->client.card },
			    1U << FL_FOR_COORDINATOR | (plan->out ? 1U << FL_FOR_ALL : 0));
	return fl_keyring_add_readers(&dispatch->keyring, orders, audiences, err);
}

/* The serial comes from the clock, so that it rises across restarts. If the clock was set back, a
 * site answers with the higher serial that it has seen. */
static enum fl_code build_orders(struct fl_dispatch *dispatch, const struct fl_contact *contact,
				 struct fl_orders *orders, struct fl_error *err)
{
	const struct fl_plan *plan = dispatch->run->plan;
	const struct fl_pending_task *pending;
	unsigned audiences = *contact->resend.text || dispatch->handout ?
				     1U << FL_FOR_AGGREGATORS | 1U << FL_FOR_ALL :
				     0;

	dispatch->serial = FL_MAX(dispatch->serial + 1, (uint64_t)(fl_wall_clock() * 1e6));
	*orders = (struct fl_orders){ .serial = dispatch->serial, .resend = contact->resend };
	orders->handout = dispatch->handout ? fl_strdup(dispatch->handout) : NULL;
	orders->is_secure = plan->is_secure && contact->orders_version >= 2;
	orders->seals_boxes = orders->is_secure && plan->venue == FL_AT_SITES_SEALED;
	if (dispatch->run->entry && contact->orders_version >= 2 && contact->has_kit)
		orders->entry = fl_strdup(dispatch->run->entry);
	TAILQ_FOREACH(pending, &dispatch->pending, all)
		if (pending->contact == contact && !pending->has_result) {
			choose_packing(dispatch, pending->task, contact);

			struct fl_task *task = fl_task_copy(pending->task);

			task->may_be_partial = may_be_partial(dispatch, task);
			fl_orders_add_task(orders, task);
			audiences |= 1U << task->audience;
		}
	return fl_dispatch_begin_orders(dispatch, orders, audiences, err);
}

/* The signature covers the SHA-256 of our models, since their labels could be forged. */
static enum fl_code add_digests(struct fl_dispatch *dispatch, const struct fl_task *task,
				struct fl_error *err)
{
	for (size_t i = 0; i < task->input_count; i++) {
		struct fl_task_input *input = (struct fl_task_input *)&task->inputs[i];
		struct fl_model_digest digest;

		if (input->maker)
			continue;
		FL_TRY(fl_digest_stored(&dispatch->digests, dispatch->run->store, &input->model,
					&digest, err));
		input->sha256 = fl_strdup(digest.sha256);
	}
	return FL_OK;
}

/* Orders are signed for a site that asks for it, if we have an admin's kit. Sealed orders need no
 * signature, since the seal names the admin. */
static enum fl_code put_orders(struct fl_buffer *text, struct fl_dispatch *dispatch,
			       const struct fl_contact *contact, const struct fl_orders *orders,
			       struct fl_error *err)
{
	struct fl_kit *kit = &dispatch->signing_kit;
	struct fl_identity holder = { .role = FL_ROLE_SITE };

	if (dispatch->endpoint.kit && !dispatch->client.card &&
	    strstr(contact->keys, FL_SIGNED_ORDERS)) {
		if (!kit->key)
			FL_TRY(fl_kit_load(kit, dispatch->endpoint.kit, err));
		fl_certificate_identity(kit->certificate, &holder);
	}
	for (size_t i = 0; i < orders->task_count && holder.role == FL_ROLE_ADMIN; i++)
		FL_TRY(add_digests(dispatch, orders->tasks[i], err));
	fl_orders_put(text, orders);
	return holder.role == FL_ROLE_ADMIN ? fl_orders_sign(text, contact->id, kit, err) : FL_OK;
}

static enum fl_code send_orders(struct fl_dispatch *dispatch, struct fl_contact *contact,
				struct fl_error *err)
{
	struct fl_addressee site = { contact->id, contact->card };
	const struct fl_readers readers = { &site, contact->card != NULL };
	struct fl_mail_item letter = fl_dispatch_item(dispatch, FL_ORDERS_LETTER);
	struct fl_buffer text = { 0 }, models = { 0 };
	struct fl_orders orders;
	enum fl_code code = build_orders(dispatch, contact, &orders, err);

	for (size_t i = 0; i < orders.task_count && code == FL_OK; i++) {
		code = fl_dispatch_post_inputs(dispatch, orders.tasks[i], &models, err);
		letter.is_lasting |= orders.tasks[i]->action == FL_KEEP;
	}
	if ((orders.task_count || orders.handout) && contact->orders_version >= 2)
		fl_keyring_add_keys(&dispatch->keyring, &orders, contact->id);
	letter.to = contact->id;
	letter.encloses = orders.handout ? FL_ALL_MODELS : models.data;
	contact->serial = orders.serial;
	contact->held = (struct fl_label){ 0 };
	if (code == FL_OK)
		code = put_orders(&text, dispatch, contact, &orders, err);
	if (code == FL_OK)
		code = fl_send_letter(&dispatch->client, letter, &text, &readers, err);
	fl_orders_free(&orders);
	fl_buffer_free(&text);
	fl_buffer_free(&models);
	return fl_closed_run_as_later(code, err);
}

enum fl_code fl_dispatch_send(struct fl_dispatch *dispatch, struct fl_error *err)
{
	struct fl_contact *contact;

	STAILQ_FOREACH(contact, &dispatch->roster, all) {
		if (!contact->needs_orders || !contact->is_known ||
		    (dispatch->client.card && !contact->card))
			continue;
		FL_TRY(send_orders(dispatch, contact, err));
		contact->needs_orders = false;
	}
	return FL_OK;
}
