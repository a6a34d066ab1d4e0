/* One caller's link, on the loop.
 *
 * While it is idle, each line is a request, and goes to a service. The service may attach a
 * handler, which gets the lines from then on. A payload that nobody asks for is skipped. No call
 * here calls a handler back before it has returned. */
#pragma once
#include "serve/core/chunk.h"
#include "serve/core/server.h"

/* A failure is sent, logged, and ends the connection. Only `closed` may not be NULL. */
struct fl_handler {
	enum fl_code (*line)(void *self, const struct fl_record *line, struct fl_error *err);
	/* What fl_connection_expect or fl_connection_collect asked for is there. */
	enum fl_code (*payload)(void *self, struct fl_error *err);
	/* fl_connection_is_full has turned false. */
	void (*drained)(void *self);
	/* It broke or failed, or the server stops. The connection must not be used again. */
	void (*closed)(void *self);
};

void fl_connection_attach(struct fl_connection *connection, const struct fl_handler *handler,
			  void *self);
/* Make it idle again. The handler hears no more, and what is queued is still sent. */
void fl_connection_detach(struct fl_connection *connection);

/* NULL without TLS: such a peer may act as anyone. */
const struct fl_identity *fl_connection_identity(const struct fl_connection *connection);
/* FL_EDENIED for a site's kit, saying that `what` needs more. */
enum fl_code fl_connection_check_admin(const struct fl_connection *connection, const char *what,
				       struct fl_error *err) FL_MUST_USE;
/* When a byte last moved either way, on fl_monotonic. */
double fl_connection_moved_at(const struct fl_connection *connection);

/* Reading. Each callback starts with "go on to the next line" chosen; these choose otherwise. */
uint64_t fl_connection_payload_left(const struct fl_connection *connection);
/* Read `size` more bytes of the payload, no more than are left, into `bytes`. */
void fl_connection_expect(struct fl_connection *connection, void *bytes, size_t size);
/* Read the rest of the payload into `bytes`, which grows only as they come. Bound it first. */
void fl_connection_collect(struct fl_connection *connection, struct fl_buffer *bytes);
/* Read nothing until one of the other three is called. A hang-up is noticed within a second. */
void fl_connection_hold(struct fl_connection *connection);
void fl_connection_next_line(struct fl_connection *connection);

/* Writing. Append whole lines, and small payloads, to this buffer before the next call here. */
struct fl_buffer *fl_connection_lines(struct fl_connection *connection);
/* The payload of the last line. The connection holds the chunk until it is written. */
void fl_connection_send(struct fl_connection *connection, struct fl_chunk *chunk);
/* If so, queue no more until `drained`. */
bool fl_connection_is_full(const struct fl_connection *connection);
/* Close it if the peer takes nothing of what is queued for this long (default: 10 minutes). */
void fl_connection_set_timeout(struct fl_connection *connection, double seconds);
/* Send the error after what is queued, then close. The handler hears only `closed`, soon. */
void fl_connection_end(struct fl_connection *connection, const struct fl_error *why);
/* The same, with a line in the log. */
void fl_connection_refuse(struct fl_connection *connection, const struct fl_error *why);
