/* The coordinator's mail in an unattended run. */
#include "flow/runner/dispatch.h"
#include "flow/runner/follower.h"

static enum fl_code send_to_members(struct fl_dispatch *dispatch, const struct fl_replica *replica,
				    const char *handout, struct fl_error *err)
{
	struct fl_contact *contact;

	if (!replica->view.base.maker)
		FL_TRY(fl_dispatch_post_model(dispatch, &replica->view.base.model, err));
	FL_TRY(fl_dispatch_send(dispatch, err));
	STAILQ_FOREACH(contact, &dispatch->roster, all)
		contact->needs_orders = fl_replica_has_member(replica, contact->id);
	dispatch->handout = handout;

	const enum fl_code code = fl_dispatch_send(dispatch, err);

	dispatch->handout = NULL;
	STAILQ_FOREACH(contact, &dispatch->roster, all)
		contact->needs_orders = false;
	return code;
}

/* The sites begin only once the handout is shared too. A kill thus leaves all of them with it, or
 * none at work. */
enum fl_code fl_dispatch_hand_out(struct fl_dispatch *dispatch, const struct fl_buffer *handout,
				  struct fl_error *err)
{
	struct fl_follower follower = { 0 };
	struct fl_orders orders = { 0 };
	enum fl_code code = fl_replica_open(&follower.replica, handout->data, err);

	if (code == FL_OK)
		code = send_to_members(dispatch, &follower.replica, handout->data, err);
	if (code == FL_OK)
		code = fl_dispatch_begin_orders(dispatch, &orders, 1U << FL_FOR_ALL, err);
	if (code == FL_OK)
		code = fl_share_letter(&follower, &dispatch->client, &orders, FL_HANDOUT_LETTER,
				       handout, err);
	fl_orders_free(&orders);
	fl_replica_free(&follower.replica);
	return code;
}

/* The sites may have moved on and dropped the model meanwhile, so its absence is no failure. */
enum fl_code fl_dispatch_follow(struct fl_dispatch *dispatch, struct fl_follower *follower,
				struct fl_error *err)
{
	const struct fl_task_input *model = &follower->replica.view.base;
	struct fl_orders orders = { 0 };
	enum fl_code code = fl_dispatch_begin_orders(dispatch, &orders, 1U << FL_FOR_ALL, err);

	if (code == FL_OK)
		code = fl_follow(follower, &dispatch->client, &orders, err);
	fl_orders_free(&orders);
	if (code != FL_NO || !follower->awaited || !dispatch->run->plan->out || !model->maker)
		return code;
	code = fl_dispatch_take_model(dispatch, &model->model, model->maker, err);
	return code == FL_EIO || !fl_mail_is_up(&dispatch->client.mail) ? code : FL_NO;
}
