/* All of a server's connections: accepting them, checking their deadlines and closing them. */
#pragma once
#include "net/address.h"
#include "serve/core/server.h"

/* For an acceptor, whose context is the server. */
void fl_connection_accept(void *context, int fd, const struct fl_address *address);
/* Call once a second, to act on deadlines, hang-ups and revoked kits. */
void fl_connections_check(struct fl_server *server);
/* Free a descriptor by closing the oldest connection that has sent no request, if any. */
bool fl_connections_shed(struct fl_server *server);
void fl_connections_close(struct fl_server *server);
