/* Reads a connection: the first byte, the TLS handshake, then lines and payloads. */
#include <poll.h>

#include "base/clock.h"
#include "base/memory.h"
#include "serve/core/connection.h"
#include "serve/core/connection_state.h"
#include "serve/core/services.h"

#define HELD_MAX ((size_t)256 << 20) /* Bytes of unfinished input, over all connections. */
/* A connection may hold this much even when the server is past HELD_MAX. */
#define HELD_FREELY ((size_t)32 << 10)

static enum fl_code accept_link(struct fl_connection *connection, struct fl_error *err)
{
	const enum fl_code code = fl_link_accept(&connection->link, connection->tls, err);

	if (code == FL_NO)
		return fl_fail(err, FL_EDENIED, "%s",
			       connection->tls ?
				       "the server takes only callers with a kit; give --kit" :
				       "the caller speaks TLS, but the server has no kit");
	if (code == FL_OK)
		connection->phase = connection->tls ? IN_HANDSHAKE : AT_LINE;
	return code;
}

/* Returns FL_OK, so that a service's own FL_EUNREACHABLE is not taken for a broken link. */
static enum fl_code refuse_unless_ok(struct fl_connection *connection, enum fl_code code,
				     const struct fl_error *err)
{
	if (code != FL_OK)
		fl_connection_refuse(connection, err);
	return FL_OK;
}

static enum fl_code read_line(struct fl_connection *connection, struct fl_error *err)
{
	const struct fl_handler *handler = connection->handler;
	struct fl_record line;
	enum fl_code code;
	bool got;

	FL_TRY(fl_link_line(&connection->link, &line, &got, err));
	if (!got)
		return FL_OK;
	connection->has_request = true;
	if (!handler)
		code = fl_services_request(connection->server, connection, &line, err);
	else if (handler->line)
		code = handler->line(connection->self, &line, err);
	else
		code = fl_fail(err, FL_EDATA, "a line came before the answer to the last");
	return refuse_unless_ok(connection, code, err);
}

static enum fl_code read_payload(struct fl_connection *connection, struct fl_error *err)
{
	struct fl_link *link = &connection->link;
	size_t got;

	if (connection->phase == EXPECTING) {
		FL_TRY(fl_link_payload(link, connection->expected, connection->expected_size, &got,
				       err));
		connection->expected += got;
		if ((connection->expected_size -= got) > 0)
			return FL_OK;
	} else {
		struct fl_buffer *bytes = connection->collected;
		const size_t room =
			FL_MIN(link->payload_left, FL_MAX(bytes->size, HELD_FREELY / 2));

		FL_TRY(fl_link_payload(link, fl_buffer_reserve(bytes, room), room, &got, err));
		fl_buffer_resize(bytes, bytes->size + got);
		if (link->payload_left > 0)
			return FL_OK;
	}
	connection->phase = AT_LINE;
	return refuse_unless_ok(connection, connection->handler->payload(connection->self, err),
				err);
}

static enum fl_code count_held(struct fl_connection *connection, struct fl_error *err)
{
	struct fl_server *server = connection->server;

	server->held -= connection->held;
	connection->held = connection->link.input.size +
			   (connection->phase == COLLECTING ? connection->collected->size : 0);
	server->held += connection->held;
	if (connection->held > HELD_FREELY && server->held > HELD_MAX)
		return fl_fail(err, FL_ELATER, "the server holds too many unfinished requests");
	return FL_OK;
}

static enum fl_code discard_input(struct fl_connection *connection, struct fl_error *err)
{
	struct fl_link bare = { .fd = connection->link.fd };
	char unwanted[64 << 10];
	size_t got;

	return fl_link_read(&bare, unwanted, sizeof(unwanted), &got, err);
}

/* A caller that reads no answers gets no new ones. */
static bool must_wait(const struct fl_connection *connection)
{
	return connection->phase == HOLDING ||
	       (connection->phase == AT_LINE && !connection->handler &&
		fl_outbox_is_full(&connection->outbox));
}

/* Handle the buffered input and about one read, so that other connections get their turn. */
static enum fl_code read_some(struct fl_connection *connection, struct fl_error *err)
{
	if (connection->phase == AT_FIRST_BYTE)
		FL_TRY(accept_link(connection, err));
	if (connection->phase == IN_HANDSHAKE) {
		FL_TRY(fl_link_handshake(&connection->link, &connection->is_secure, err));
		connection->phase = connection->is_secure ? AT_LINE : IN_HANDSHAKE;
	}
	for (bool is_first = true;
	     connection->phase >= AT_LINE && connection->phase != ENDING && !must_wait(connection);
	     is_first = false) {
		const bool wants_line = connection->phase == AT_LINE;

		if (wants_line && !is_first && !fl_link_has_input(&connection->link))
			break;
		FL_TRY(wants_line ? read_line(connection, err) : read_payload(connection, err));
		FL_TRY(count_held(connection, err));
		if (!wants_line && connection->phase != AT_LINE &&
		    !fl_link_has_input(&connection->link))
			break;
	}
	return FL_OK;
}

void fl_connection_on_readable(int fd, short what, void *context)
{
	struct fl_connection *connection = context;
	struct fl_error err;
	enum fl_code code;

	if (must_wait(connection)) {
		event_del(connection->readable);
		return;
	}
	if (connection->phase == ENDING) {
		if (discard_input(connection, &err) != FL_OK)
			fl_connection_destroy(connection);
		return;
	}
	if (what & EV_READ) {
		connection->moved_at = fl_monotonic();
		connection->read_at = fl_server_clock(connection->server);
	}
	if ((code = read_some(connection, &err)) == FL_EUNREACHABLE)
		fl_connection_destroy(connection);
	else if (code != FL_OK)
		fl_connection_refuse(connection, &err);
	else if (connection->link.tls_waits_for == POLLOUT)
		event_add(connection->writable, NULL);
}
