/* A kind=get request: an item on its way out of the spool. */
#pragma once
#include "serve/mailbox/mailboxes.h"

enum fl_code fl_download_begin(struct fl_mail_peer *peer, const struct fl_record *line,
			       struct fl_error *err) FL_MUST_USE;
/* The connection has room again. */
void fl_download_drained(struct fl_download *download);
/* Call when its peer closes. Accepts NULL. */
void fl_download_abandon(struct fl_download *download);
