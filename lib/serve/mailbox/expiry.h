/* Which runs and sites are forgotten, and when: the mail service's `expire` and `forget`. */
#pragma once
#include "serve/core/server.h"

void fl_mailboxes_expire(void *self, double before);
enum fl_code fl_mailboxes_forget(void *self, const char *kind, const char *name,
				 struct fl_forget_request *request,
				 struct fl_error *err) FL_MUST_USE;
