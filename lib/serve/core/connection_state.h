/* The inside of a connection, for connection.c, connection_input.c and connections.c alone. */
#pragma once
#include "serve/core/outbox.h"
#include "serve/core/server.h"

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
	struct fl_tls *tls; /* NULL if the caller must speak plain text. */
	bool is_secure, has_request;
	const struct fl_handler *handler;
	void *self;
	char *expected;
	size_t expected_size;
	struct fl_buffer *collected;
	size_t held;
	double opened_at, moved_at, wrote_at, timeout;
	TAILQ_ENTRY(fl_connection) all;
};

/* Tell its handler, close it and free it. */
void fl_connection_destroy(struct fl_connection *connection);
void fl_connection_on_readable(int fd, short what, void *context);
void fl_connection_on_writable(int fd, short what, void *context);
