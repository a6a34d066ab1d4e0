/* What nobody uses any more leaves the server: after --expire, or at once on request. */
#pragma once
#include "serve/core/server.h"

extern const struct fl_service fl_forget_service;

/* A caller that waits for something to be gone from the disk. */
struct fl_forget_request;

/* Answer it. `failure` is NULL after a success. Accepts NULL. */
void fl_forget_answer(struct fl_forget_request *asker, const struct fl_error *failure);
/* `kind` is one of fl_forget_kinds. */
void fl_server_log_forgotten(struct fl_server *server, const char *kind, const char *name);
