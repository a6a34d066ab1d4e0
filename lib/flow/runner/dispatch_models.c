/* The models that the coordinator posts for its sites, and takes from them. */
#include <stdio.h>
#include <stdlib.h>

#include "flow/runner/dispatch.h"
#include "flow/task/boxes.h"

#define FETCHES_MAX 4

struct fl_mail_item fl_dispatch_item(const struct fl_dispatch *dispatch, const char *name)
{
	return (struct fl_mail_item){ .run = dispatch->run->plan->name,
				      .token = dispatch->run->token,
				      .name = name };
}

enum fl_code fl_closed_run_as_later(enum fl_code code, struct fl_error *err)
{
	return code == FL_NO ? (err->code = FL_ELATER) : code;
}

static void add_to_list(struct fl_buffer *list, const char *name)
{
	if (!fl_mail_list_has(list->data, name))
		fl_buffer_printf(list, "%s%s", list->size ? "," : "", name);
}

static enum fl_code post(struct fl_dispatch *dispatch, struct fl_parcel parcel,
			 struct fl_error *err)
{
	struct fl_orders everyone = { 0 };
	char name[sizeof(struct fl_item_name)];

	snprintf(name, sizeof(name), "%s~%s", parcel.label->text, parcel.difference.base.text);
	if (!parcel.must_replace && fl_mail_list_has(dispatch->posted.data, name))
		return FL_OK;
	if (dispatch->client.card &&
	    fl_keyring_add_readers(&dispatch->keyring, &everyone, 1U << FL_FOR_ALL, err) != FL_OK)
		return fl_failure(err);

	struct fl_readers readers = fl_orders_readers(&everyone, FL_FOR_ALL);

	parcel.readers = &readers;

	const enum fl_code code =
		dispatch->client.card && !readers.count ?
			fl_fail(err, FL_ELATER, "%s: no site to seal it to", parcel.label->text) :
			fl_send_model(&dispatch->client, fl_dispatch_item(dispatch, NULL), &parcel,
				      err);

	if (code == FL_OK)
		add_to_list(&dispatch->posted, name);
	free(readers.items);
	fl_orders_free(&everyone);
	return fl_closed_run_as_later(code, err);
}

enum fl_code fl_dispatch_post_model(struct fl_dispatch *dispatch, const struct fl_label *model,
				    struct fl_error *err)
{
	return post(dispatch, (struct fl_parcel){ model, .must_replace = true }, err);
}

/* The list names the whole model beside its difference, so that the site may fall back on it. */
enum fl_code fl_dispatch_post_inputs(struct fl_dispatch *dispatch, const struct fl_task *task,
				     struct fl_buffer *list, struct fl_error *err)
{
	for (size_t i = 0; i < task->input_count; i++) {
		struct fl_parcel parcel = { &task->inputs[i].model };

		if (i == 0)
			parcel.difference = fl_input_difference(task);
		if (!task->inputs[i].maker && !fl_text_is(parcel.label->text, task->held.text))
			FL_TRY(post(dispatch, parcel, err));
		add_to_list(list, fl_label_short(parcel.label).text);
		add_to_list(list, fl_item_name(parcel.label, &parcel.difference.base).text);
	}
	return FL_OK;
}

static struct fl_mail_item item_from(const struct fl_dispatch *dispatch, const char *maker)
{
	struct fl_mail_item item = fl_dispatch_item(dispatch, NULL);

	item.from = maker;
	return item;
}

static struct fl_model_request request_for(const struct fl_dispatch *dispatch,
					   const struct fl_label *model, const char *maker)
{
	const bool is_sealed = fl_label_is_box(model) ?
				       dispatch->run->plan->venue == FL_AT_SITES_SEALED :
				       dispatch->client.card != NULL;

	return (struct fl_model_request){ model, { is_sealed ? maker : NULL } };
}

enum fl_code fl_dispatch_take_model(struct fl_dispatch *dispatch, const struct fl_label *model,
				    const char *maker, struct fl_error *err)
{
	const struct fl_model_request request = request_for(dispatch, model, maker);

	return fl_take_model(&dispatch->client, item_from(dispatch, maker), &request, err);
}

static struct fl_model_request request_update(const struct fl_dispatch *dispatch,
					      const struct fl_pending_task *pending)
{
	struct fl_model_request request =
		request_for(dispatch, &pending->result.model, pending->task->site);

	request.difference = fl_update_difference(pending->task, request.label);
	/* A --reduce hook could write to the spool through a link. An update that has a survey but
	 * is not in the store was found damaged. If it was linked, the server's file is damaged
	 * too, and only a download shows that. */
	request.may_link = !dispatch->run->plan->hooks[FL_HOOK_REDUCE] &&
			   !fl_store_survey(dispatch->run->store, request.label);
	return request;
}

enum fl_code fl_dispatch_take_update(struct fl_dispatch *dispatch,
				     const struct fl_pending_task *pending, struct fl_error *err)
{
	const struct fl_model_request request = request_update(dispatch, pending);

	return fl_take_model(&dispatch->client, item_from(dispatch, pending->task->site), &request,
			     err);
}

static bool has_large_input(const struct fl_store *store, const struct fl_task *task)
{
	char *path = task->input_count ? fl_store_path(store, &task->inputs[0].model) : NULL;
	const bool is_large = path && fl_is_large_model(path);

	free(path);
	return is_large;
}

/* Updates with the same weights are fetched in turn, as their .part files share a name. */
bool fl_dispatch_fetch_update(struct fl_dispatch *dispatch, struct fl_pending_task *pending)
{
	const struct fl_store *store = dispatch->run->store;
	const struct fl_pending_task *other;
	size_t running = 0;

	if (!dispatch->client.mail.admits_readers || fl_store_has(store, &pending->result.model) ||
	    !has_large_input(store, pending->task))
		return false;
	TAILQ_FOREACH(other, &dispatch->pending, all)
		if (other->fetch &&
		    (++running == FETCHES_MAX || fl_label_checksum(&other->result.model) ==
							 fl_label_checksum(&pending->result.model)))
			return true;

	const struct fl_model_request request = request_update(dispatch, pending);

	pending->fetch =
		fl_fetch_start(store, &dispatch->endpoint, item_from(dispatch, pending->task->site),
			       &request, dispatch->fetched);
	return pending->fetch;
}
