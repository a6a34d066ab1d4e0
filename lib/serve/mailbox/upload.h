/* A kind=put request: an item on its way into the spool. */
#pragma once
#include "serve/mailbox/mailboxes.h"

enum fl_code fl_upload_begin(struct fl_mail_peer *peer, const struct fl_record *line,
			     struct fl_error *err) FL_MUST_USE;
/* A kind=data line has come. */
enum fl_code fl_upload_data(struct fl_upload *upload, struct fl_error *err) FL_MUST_USE;
/* The bytes that it asked the connection for have come. */
void fl_upload_filled(struct fl_upload *upload);
/* Call when its peer closes. The part file stays, for the next attempt. Accepts NULL. */
void fl_upload_abandon(struct fl_upload *upload);
