/* Fetching a site's update on a thread and a connection of its own, so that the coordinator goes on
 * meanwhile. A fetch reports nothing: the model is in the store afterwards, or it is not. */
#pragma once
#include "flow/mailbox/mail_models.h"

struct fl_fetch;

/* The arguments are copied, but what they point to must outlive the fetch. The eventfd `done` is
 * written when it ends. NULL if it cannot start. */
struct fl_fetch *fl_fetch_start(const struct fl_store *store, const struct fl_endpoint *endpoint,
				struct fl_mail_item address, const struct fl_model_request *request,
				int done);
bool fl_fetch_has_ended(const struct fl_fetch *fetch);
/* Stop it if need be, and free it. Returns the bytes that it received. Accepts NULL. */
uint64_t fl_fetch_end(struct fl_fetch *fetch);
