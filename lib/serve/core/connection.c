#include "serve/core/connection.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "net/wire.h"
#include "serve/core/connection_state.h"

static void tell_closed(struct fl_connection *connection)
{
	const struct fl_handler *handler = connection->handler;

	connection->handler = NULL;
	if (handler)
		handler->closed(connection->self);
}

void fl_connection_destroy(struct fl_connection *connection)
{
	connection->phase = ENDING;
	tell_closed(connection);
	TAILQ_REMOVE(&connection->server->connections, connection, all);
	connection->server->held -= connection->held;
	fl_event_free(connection->readable);
	fl_event_free(connection->writable);
	fl_outbox_free(&connection->outbox);
	fl_link_close(&connection->link);
	free(connection);
}

static void enter(struct fl_connection *connection, enum phase phase)
{
	const enum phase before = connection->phase;

	if (before == ENDING)
		return;
	connection->phase = phase;
	if (before == HOLDING && phase != HOLDING)
		fl_event_resume(connection->readable);
}

void fl_connection_attach(struct fl_connection *connection, const struct fl_handler *handler,
			  void *self)
{
	connection->handler = handler;
	connection->self = self;
}

void fl_connection_detach(struct fl_connection *connection)
{
	connection->handler = NULL;
	enter(connection, AT_LINE);
}

const struct fl_identity *fl_connection_identity(const struct fl_connection *connection)
{
	return connection->is_secure ? fl_tls_peer(connection->link.tls) : NULL;
}

enum fl_code fl_connection_check_admin(const struct fl_connection *connection, const char *what,
				       struct fl_error *err)
{
	const struct fl_identity *identity = fl_connection_identity(connection);

	if (identity && identity->role == FL_ROLE_SITE)
		return fl_fail(err, FL_EDENIED, "the kit of %s is a site's; %s needs an admin's",
			       identity->name, what);
	return FL_OK;
}

double fl_connection_moved_at(const struct fl_connection *connection)
{
	return connection->moved_at;
}

double fl_connection_heard_at(const struct fl_connection *connection)
{
	char byte;

	return recv(connection->link.fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) == 1 ?
		       fl_server_clock(connection->server) :
		       connection->read_at;
}

uint64_t fl_connection_payload_left(const struct fl_connection *connection)
{
	return connection->link.payload_left;
}

void fl_connection_expect(struct fl_connection *connection, void *bytes, size_t size)
{
	connection->expected = bytes;
	connection->expected_size = size;
	enter(connection, EXPECTING);
}

void fl_connection_collect(struct fl_connection *connection, struct fl_buffer *bytes)
{
	connection->collected = bytes;
	enter(connection, COLLECTING);
}

void fl_connection_hold(struct fl_connection *connection)
{
	enter(connection, HOLDING);
}

void fl_connection_next_line(struct fl_connection *connection)
{
	enter(connection, AT_LINE);
}

struct fl_buffer *fl_connection_lines(struct fl_connection *connection)
{
	if (fl_outbox_is_empty(&connection->outbox)) {
		connection->wrote_at = fl_monotonic();
		fl_event_soon(connection->writable);
	}
	return &connection->outbox.lines;
}

void fl_connection_send(struct fl_connection *connection, struct fl_chunk *chunk)
{
	fl_connection_lines(connection);
	fl_outbox_add(&connection->outbox, chunk);
}

bool fl_connection_is_local(const struct fl_connection *connection)
{
	return fl_link_is_local(&connection->link);
}

void fl_connection_pass_descriptor(struct fl_connection *connection, int fd)
{
	fl_link_pass_descriptor(&connection->link, fd);
}

bool fl_connection_is_full(const struct fl_connection *connection)
{
	return fl_outbox_is_full(&connection->outbox);
}

void fl_connection_set_timeout(struct fl_connection *connection, double seconds)
{
	connection->timeout = seconds;
}

void fl_connection_end(struct fl_connection *connection, const struct fl_error *why)
{
	if (connection->phase == ENDING)
		return;
	if (connection->phase != IN_HANDSHAKE) /* In a handshake, TLS sends its own alert. */
		fl_wire_put_error(fl_connection_lines(connection), why);
	connection->moved_at = fl_monotonic();
	enter(connection, ENDING);
	fl_event_soon(connection->writable);
}

void fl_connection_refuse(struct fl_connection *connection, const struct fl_error *why)
{
	if (connection->phase != ENDING)
		fl_server_log_refusal(connection->server, connection->link.fd,
				      fl_connection_identity(connection), why);
	fl_connection_end(connection, why);
}

void fl_connection_on_writable(int fd, short what, void *context)
{
	struct fl_connection *connection = context;
	const bool was_full = fl_outbox_is_full(&connection->outbox);
	bool moved;

	if (connection->phase == ENDING)
		tell_closed(connection);
	else if (connection->link.tls_waits_for == POLLOUT)
		fl_event_soon(connection->readable);
	if (!fl_outbox_flush(&connection->outbox, &connection->link, &moved)) {
		fl_connection_destroy(connection);
		return;
	}
	if (moved)
		connection->moved_at = connection->wrote_at = fl_monotonic();
	if (!fl_outbox_is_empty(&connection->outbox))
		event_add(connection->writable, NULL);
	else if (connection->phase == ENDING)
		shutdown(connection->link.fd, SHUT_WR);
	if (!was_full || fl_outbox_is_full(&connection->outbox))
		return;
	if (connection->phase != HOLDING && !event_pending(connection->readable, EV_READ, NULL))
		fl_event_resume(connection->readable);
	if (connection->handler && connection->handler->drained)
		connection->handler->drained(connection->self);
}
