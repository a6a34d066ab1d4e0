/* Which runs and sites are forgotten, and when. */
#pragma once
#include "serve/forget.h"
#include "serve/mailbox/mailboxes.h"

/* Those that have been out of use since `before`, in Unix time. */
void fl_mailboxes_expire(struct fl_mailboxes *mailboxes, double before);
/* FL_NO, with no message, for an unknown name. FL_ELATER while it is connected. */
enum fl_code fl_mailboxes_forget_run(struct fl_server *server, const char *name,
				     struct fl_forget_request *asker,
				     struct fl_error *err) FL_MUST_USE;
enum fl_code fl_mailboxes_forget_site(struct fl_server *server, const char *id,
				      struct fl_forget_request *asker,
				      struct fl_error *err) FL_MUST_USE;
