#include "serve/connection.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/memory.h"
#include "net/wire.h"

#define FIRST_REQUEST_TIMEOUT 60.0
#define DEFAULT_PATIENCE 600.0
#define LINGER 10.0
#define SHED_AFTER 1.0
#define HELD_MAX ((size_t)256 << 20) /* Over all connections. */
#define HELD_FREELY ((size_t)32 << 10) /* By each, whatever the others hold. */

enum phase {
	AT_FIRST_BYTE, /* Which tells whether the caller speaks TLS. */
	IN_HANDSHAKE,
	AT_LINE,
	EXPECTING,
	COLLECTING,
	HOLDING,
	/* Closing with input unread would reset the link, and the error might be lost. So it is
	 * written, and input is thrown away until the peer closes too. */
	ENDING,
};

struct fl_connection {
	struct fl_server *server;
	struct fl_link link;
	struct fl_outbox outbox;
	struct event *readable, *writable;
	enum phase phase;
	bool needs_tls, is_secure, has_asked;
	const struct fl_handler *handler;
	void *self;
	char *expected;
	size_t expected_size;
	struct fl_buffer *collected;
	size_t held;
	double opened_at, moved_at, wrote_at, patience;
	struct fl_error *why; /* While ENDING. */
	TAILQ_ENTRY(fl_connection) all;
};

static void tell_closed(struct fl_connection *connection, const struct fl_error *why)
{
	const struct fl_handler *handler = connection->handler;

	connection->handler = NULL;
	if (handler)
		handler->closed(connection->self, connection->why ? connection->why : why);
}

static void destroy(struct fl_connection *connection, const struct fl_error *why)
{
	connection->phase = ENDING;
	tell_closed(connection, why);
	TAILQ_REMOVE(&connection->server->connections, connection, all);
	connection->server->held -= connection->held;
	fl_event_free(connection->readable);
	fl_event_free(connection->writable);
	fl_outbox_free(&connection->outbox);
	fl_link_close(&connection->link);
	free(connection->why);
	free(connection);
}

static void enter(struct fl_connection *connection, enum phase phase)
{
	const enum phase before = connection->phase;

	if (before == ENDING)
		return;
	connection->phase = phase;
	if (before != HOLDING || phase == HOLDING)
		return;
	event_add(connection->readable, NULL);
	fl_event_soon(connection->readable);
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

double fl_connection_moved_at(const struct fl_connection *connection)
{
	return connection->moved_at;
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

bool fl_connection_is_full(const struct fl_connection *connection)
{
	return fl_outbox_is_full(&connection->outbox);
}

void fl_connection_set_patience(struct fl_connection *connection, double seconds)
{
	connection->patience = seconds;
}

static void begin_ending(struct fl_connection *connection, const struct fl_error *why)
{
	connection->why = fl_alloc(1, sizeof(*why));
	*connection->why = *why;
	connection->moved_at = fl_monotonic();
	enter(connection, ENDING);
	fl_event_soon(connection->writable);
}

void fl_connection_end(struct fl_connection *connection, const struct fl_error *why)
{
	if (connection->phase == ENDING)
		return;
	if (connection->phase != IN_HANDSHAKE) /* There, TLS has sent an alert of its own. */
		fl_wire_put_error(fl_connection_lines(connection), why);
	begin_ending(connection, why);
}

static void log_refusal(const struct fl_connection *connection, const struct fl_error *why)
{
	fl_log_refusal(connection->server, connection->link.fd, fl_connection_identity(connection),
		       why);
}

void fl_connection_refuse(struct fl_connection *connection, const struct fl_error *why)
{
	if (connection->phase != ENDING)
		log_refusal(connection, why);
	fl_connection_end(connection, why);
}

static enum fl_code look_at_first_byte(struct fl_connection *connection, struct fl_error *err)
{
	unsigned char first;

	if (recv(connection->link.fd, &first, 1, MSG_PEEK) != 1)
		return fl_fail(err, FL_EUNREACHABLE, "the connection was closed");
	if (fl_tls_starts(first) != connection->needs_tls)
		return fl_fail(err, FL_EDENIED, "%s",
			       connection->needs_tls ?
				       "the server takes only callers with a kit; give --kit" :
				       "the caller speaks TLS, but the server has no kit");
	if (connection->needs_tls)
		connection->link.tls =
			fl_tls_start(connection->server->tls, connection->link.fd, NULL);
	connection->phase = connection->needs_tls ? IN_HANDSHAKE : AT_LINE;
	return FL_OK;
}

static enum fl_code shake_hands(struct fl_connection *connection, struct fl_error *err)
{
	FL_TRY(fl_link_handshake(&connection->link, &connection->is_secure, err));
	if (connection->is_secure)
		connection->phase = AT_LINE;
	return FL_OK;
}

/* A service's own FL_EUNREACHABLE is a refusal too, so it does not pass for a broken link. */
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
	connection->has_asked = true;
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

/* One turn: what is at hand, and about one read. The socket calls again if it has more. */
static enum fl_code read_some(struct fl_connection *connection, struct fl_error *err)
{
	if (connection->phase == AT_FIRST_BYTE)
		FL_TRY(look_at_first_byte(connection, err));
	if (connection->phase == IN_HANDSHAKE)
		FL_TRY(shake_hands(connection, err));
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

static void on_readable(int fd, short what, void *context)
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
			destroy(connection, &err);
		return;
	}
	if (what & EV_READ)
		connection->moved_at = fl_monotonic();
	if ((code = read_some(connection, &err)) == FL_EUNREACHABLE)
		destroy(connection, &err);
	else if (code != FL_OK)
		fl_connection_refuse(connection, &err);
	else if (connection->link.tls_waits_for == POLLOUT)
		event_add(connection->writable, NULL);
}

static void on_writable(int fd, short what, void *context)
{
	struct fl_connection *connection = context;
	const bool was_full = fl_outbox_is_full(&connection->outbox);
	struct fl_error err;
	bool moved;

	if (connection->phase == ENDING)
		tell_closed(connection, NULL);
	else if (connection->link.tls_waits_for == POLLOUT)
		fl_event_soon(connection->readable);
	if (fl_outbox_flush(&connection->outbox, &connection->link, &moved, &err) != FL_OK) {
		destroy(connection, &err);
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
	if (connection->phase != HOLDING && !event_pending(connection->readable, EV_READ, NULL)) {
		event_add(connection->readable, NULL);
		fl_event_soon(connection->readable);
	}
	if (connection->handler && connection->handler->drained)
		connection->handler->drained(connection->self);
}

void fl_connection_accept(void *context, int fd, const struct fl_address *address)
{
	struct fl_server *server = context;
	struct fl_connection *connection = fl_alloc(1, sizeof(*connection));

	connection->server = server;
	connection->link.fd = fd;
	connection->needs_tls = server->tls && !address->is_path;
	connection->opened_at = connection->moved_at = fl_monotonic();
	connection->patience = DEFAULT_PATIENCE;
	fl_outbox_init(&connection->outbox);
	connection->readable =
		fl_event_new(server->loop, fd, EV_READ | EV_PERSIST, on_readable, connection);
	connection->writable = fl_event_new(server->loop, fd, EV_WRITE, on_writable, connection);
	event_add(connection->readable, NULL);
	TAILQ_INSERT_TAIL(&server->connections, connection, all);
}

static enum fl_code check_life(struct fl_connection *connection, double now, struct fl_error *err)
{
	struct pollfd hang_up = { .fd = connection->link.fd, .events = POLLRDHUP };

	if (connection->phase == HOLDING && poll(&hang_up, 1, 0) > 0)
		return fl_fail(err, FL_EUNREACHABLE, "the connection was closed");
	if (!fl_outbox_is_empty(&connection->outbox)) {
		if (now - connection->wrote_at > connection->patience)
			return fl_fail(err, FL_ELATER, "it read nothing for %gs",
				       connection->patience);
	} else if (connection->phase == ENDING && now - connection->moved_at > LINGER) {
		return fl_fail(err, FL_EUNREACHABLE, "it did not close the connection");
	}
	if (!connection->has_asked && now - connection->opened_at > FIRST_REQUEST_TIMEOUT)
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
		if (check_life(connection, now, &err) != FL_OK) {
			if (err.code == FL_ELATER)
				log_refusal(connection, &err);
			destroy(connection, &err);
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

	while (oldest && oldest->has_asked)
		oldest = TAILQ_NEXT(oldest, all);
	if (!oldest || oldest->opened_at > latest)
		return false;
	destroy(oldest, NULL);
	return true;
}

void fl_connections_close(struct fl_server *server)
{
	struct fl_connection *connection, *next;
	struct fl_error why, ignored;
	bool moved;

	fl_error_set(&why, FL_EUNREACHABLE, "the server has stopped");
	for (connection = TAILQ_FIRST(&server->connections); connection; connection = next) {
		next = TAILQ_NEXT(connection, all);
		if (connection->phase >= AT_LINE)
			fl_connection_end(connection, &why);

		const enum fl_code code =
			fl_outbox_flush(&connection->outbox, &connection->link, &moved, &ignored);

		destroy(connection, code == FL_OK ? &why : &ignored);
	}
}
