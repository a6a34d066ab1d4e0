/* One caller's connection in flpipe's own protocol.
 *
 * While it has no handler, each line is a request, and goes to a service. The service may attach a
 * handler, which gets the lines from then on. A payload that nobody asks for is skipped. No
 * function here calls a handler before it returns. */
#pragma once
#include "serve/core/chunk.h"
#include "serve/core/server.h"

/* A callback's failure is sent, logged and ends the connection. All but `closed` may be NULL. */
struct fl_handler {
	enum fl_code (*line)(void *self, const struct fl_record *line, struct fl_error *err);
	/* The bytes that fl_connection_expect or fl_connection_collect asked for have arrived. */
	enum fl_code (*payload)(void *self, struct fl_error *err);
	/* fl_connection_is_full has turned false. */
	void (*drained)(void *self);
	/* The connection broke or failed, or the server is stopping. Do not use it again. */
	void (*closed)(void *self);
};

void fl_connection_attach(struct fl_connection *connection, const struct fl_handler *handler,
			  void *self);
/* Remove the handler, which gets no more callbacks. Queued output is still sent. */
void fl_connection_detach(struct fl_connection *connection);

/* NULL without TLS: such a peer may act as anyone. */
const struct fl_identity *fl_connection_identity(const struct fl_connection *connection);
/* FL_EDENIED for a site's kit, saying that `what` needs more. */
enum fl_code fl_connection_check_admin(const struct fl_connection *connection, const char *what,
				       struct fl_error *err) FL_MUST_USE;
/* When a byte last moved either way, on fl_monotonic. */
double fl_connection_moved_at(const struct fl_connection *connection);
/* When a byte last came, on fl_server_clock. That is now, if one waits in the socket. */
double fl_connection_heard_at(const struct fl_connection *connection);

/* Reading. After a callback the next line is read, unless it called expect, collect or hold. */
uint64_t fl_connection_payload_left(const struct fl_connection *connection);
/* Read `size` more bytes of the payload, no more than are left, into `bytes`. */
void fl_connection_expect(struct fl_connection *connection, void *bytes, size_t size);
/* Read the rest of the payload into `bytes`, which grows as data comes. Bound its size first. */
void fl_connection_collect(struct fl_connection *connection, struct fl_buffer *bytes);
/* Read nothing until expect, collect or next_line. A hang-up is noticed within a second. */
void fl_connection_hold(struct fl_connection *connection);
void fl_connection_next_line(struct fl_connection *connection);

/* Writing. Append whole lines, and small payloads, to this buffer before the next call here. */
struct fl_buffer *fl_connection_lines(struct fl_connection *connection);
/* Queue the last line's payload. The connection holds the chunk until it is written. */
void fl_connection_send(struct fl_connection *connection, struct fl_chunk *chunk);
/* As fl_link_is_local and fl_link_pass_descriptor. */
bool fl_connection_is_local(const struct fl_connection *connection);
void fl_connection_pass_descriptor(struct fl_connection *connection, int fd);
/* After true, queue no more until the handler's `drained`. */
bool fl_connection_is_full(const struct fl_connection *connection);
/* Close it if output or a partly read request stalls for this long (default: 10 minutes). */
void fl_connection_set_timeout(struct fl_connection *connection, double seconds);
/* Send the error after the queued output, then close. The handler gets only `closed`, soon. */
void fl_connection_end(struct fl_connection *connection, const struct fl_error *why);
/* The same, with a line in the log. */
void fl_connection_refuse(struct fl_connection *connection, const struct fl_error *why);
