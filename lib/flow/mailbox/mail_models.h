/* Sending and fetching the models of a store. Both calls give the item its name. After a failure,
 * fl_mail_is_up tells whether the item or the link was at fault. */
#pragma once
#include "flow/mailbox/mail_client.h"
#include "flow/task/packs.h"

struct fl_parcel {
	const struct fl_label *label;
	const struct fl_readers *readers;
	bool must_replace;
	struct fl_difference difference; /* If the model cannot be packed so, it goes whole. */
};

/* FL_NO if the item's run is not open. */
enum fl_code fl_send_model(struct fl_mail_client *client, struct fl_mail_item item,
			   const struct fl_parcel *parcel, struct fl_error *err) FL_MUST_USE;

struct fl_model_request {
	const struct fl_label *label;
	struct fl_opener opener; /* Its sealer is NULL for a model in the clear. */
	/* If set, it is called when the model lies unpacked at `path`, and is yet to be stored. */
	enum fl_code (*on_arrival)(void *context, const char *path, const struct fl_label *label,
				   struct fl_error *err);
	void *context;
	struct fl_difference difference; /* Tried first; then the whole model is fetched. */
	bool may_be_lost; /* A large model is then not synced, so check it after a restart. */
	bool may_link; /* Its maker has it too, so it may share its file with the server's spool. */
};

/* Bring a model into the store, unless it is there. Threads with clients of their own may take
 * different models at once. */
enum fl_code fl_take_model(struct fl_mail_client *client, struct fl_mail_item address,
			   const struct fl_model_request *request,
			   struct fl_error *err) FL_MUST_USE;
