/* An acceptor listens on one address, and hands each new socket to a callback. */
#pragma once
#include "net/socket.h"
#include "serve/core/server.h"

typedef void fl_accepted(void *context, int fd, const struct fl_address *address);

/* Without `has_tls` or --insecure, the address must be local to this host. */
enum fl_code fl_acceptor_open(struct fl_server *server, const char *address, bool has_tls,
			      fl_accepted *accepted, void *context,
			      struct fl_error *err) FL_MUST_USE;
/* Append each address and a newline, in the order in which they were opened. */
void fl_acceptors_list(const struct fl_server *server, struct fl_buffer *lines);
void fl_acceptors_close(struct fl_server *server);
