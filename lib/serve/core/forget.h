/* A kind=forget request, which removes a group, run or site from the server at once. */
#pragma once
#include "serve/core/server.h"

/* What a server can be asked to forget, then NULL. */
extern const char *const fl_forget_kinds[];

/* Offer the request to each service. The connection waits until the one that took it answers. */
enum fl_code fl_forget_begin(struct fl_server *server, struct fl_connection *connection,
			     const struct fl_record *line, struct fl_error *err) FL_MUST_USE;
/* Answer the request and free it. `failure` is NULL after a success. */
void fl_forget_answer(struct fl_forget_request *request, const struct fl_error *failure);
