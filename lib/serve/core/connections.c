#include "serve/core/connections.h"

#include <poll.h>

#include "base/clock.h"
#include "base/memory.h"
#include "serve/core/connection.h"
#include "serve/core/connection_state.h"

#define FIRST_REQUEST_TIMEOUT 60.0
#define DEFAULT_TIMEOUT 600.0
#define LINGER 10.0
#define SHED_AFTER 1.0

void fl_connection_accept(void *context, int fd, const struct fl_address *address)
{
	struct fl_server *server = context;
	struct fl_connection *connection = fl_alloc(1, sizeof(*connection));

	connection->server = server;
	connection->link.fd = fd;
	connection->tls = address->is_path ? NULL : server->tls;
	connection->opened_at = connection->moved_at = fl_monotonic();
	connection->timeout = DEFAULT_TIMEOUT;
	fl_outbox_init(&connection->outbox);
	connection->readable = fl_event_new(server->loop, fd, EV_READ | EV_PERSIST,
					    fl_connection_on_readable, connection);
	connection->writable =
		fl_event_new(server->loop, fd, EV_WRITE, fl_connection_on_writable, connection);
	event_add(connection->readable, NULL);
	TAILQ_INSERT_TAIL(&server->connections, connection, all);
}

static enum fl_code check_deadlines(struct fl_connection *connection, double now,
				    struct fl_error *err)
{
	struct pollfd hang_up = { .fd = connection->link.fd, .events = POLLRDHUP };

	if (connection->phase == HOLDING && poll(&hang_up, 1, 0) > 0)
		return fl_fail(err, FL_EUNREACHABLE, "the connection was closed");
	if (!fl_outbox_is_empty(&connection->outbox)) {
		if (now - connection->wrote_at > connection->timeout)
			return fl_fail(err, FL_ELATER, "it read nothing for %gs",
				       connection->timeout);
	} else if (connection->phase == ENDING && now - connection->moved_at > LINGER) {
		return fl_fail(err, FL_EUNREACHABLE, "it did not close the connection");
	}
	if ((connection->phase == COLLECTING || connection->link.searched > 0) &&
	    connection->phase != HOLDING && now - connection->moved_at > connection->timeout)
		return fl_fail(err, FL_ELATER, "its request stood unfinished for %gs",
			       connection->timeout);
	if (!connection->has_request && now - connection->opened_at > FIRST_REQUEST_TIMEOUT)
		return fl_fail(err, FL_EUNREACHABLE, "it asked for nothing");
	return FL_OK;
}

void fl_connections_check(struct fl_server *server)
{
	const double now = fl_monotonic();
	struct fl_connection *connection, *next;
	struct fl_error err;

	if (server->tls)
		fl_tls_refresh(server->tls);
	for (connection = TAILQ_FIRST(&server->connections); connection; connection = next) {
		next = TAILQ_NEXT(connection, all);
		if (check_deadlines(connection, now, &err) != FL_OK) {
			if (err.code == FL_ELATER)
				fl_server_log_refusal(server, connection->link.fd,
						      fl_connection_identity(connection), &err);
			fl_connection_destroy(connection);
		} else if (connection->is_secure &&
			   fl_tls_recheck(connection->link.tls, &err) != FL_OK) {
			fl_connection_refuse(connection, &err);
		}
	}
}

bool fl_connections_shed(struct fl_server *server)
{
	const double latest = fl_monotonic() - SHED_AFTER;
	struct fl_connection *oldest = TAILQ_FIRST(&server->connections);

	while (oldest && oldest->has_request)
		oldest = TAILQ_NEXT(oldest, all);
	if (!oldest || oldest->opened_at > latest)
		return false;
	fl_connection_destroy(oldest);
	return true;
}

void fl_connections_close(struct fl_server *server)
{
	struct fl_connection *connection, *next;
	struct fl_error why;
	bool moved;

	fl_error_set(&why, FL_EUNREACHABLE, "the server has stopped");
	for (connection = TAILQ_FIRST(&server->connections); connection; connection = next) {
		next = TAILQ_NEXT(connection, all);
		if (connection->phase >= AT_LINE)
			fl_connection_end(connection, &why);
		fl_outbox_flush(&connection->outbox, &connection->link, &moved);
		fl_connection_destroy(connection);
	}
}
