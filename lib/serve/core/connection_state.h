/* The inside of a connection, for connection.c, connection_input.c and connections.c alone. */
#pragma once
#include "serve/core/outbox.h"
#include "serve/core/server.h"

enum phase {
	AT_FIRST_BYTE, /* That byte tells whether the caller speaks TLS. */
	IN_HANDSHAKE,
	AT_LINE,
	EXPECTING,
	COLLECTING,
	HOLDING,
	/* Closing with unread input would reset the link, and the peer might lose the error. So the
	 * error is written, and input is discarded until the peer closes too. */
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
	/* Where the payload goes, while EXPECTING and while COLLECTING. */
	char *expected;
	size_t expected_size;
	struct fl_buffer *collected;
	size_t held; /* Its part of server->held. */
	double opened_at, moved_at, wrote_at, timeout;
	double read_at; /* On fl_server_clock. */
	TAILQ_ENTRY(fl_connection) all;
};

/* Call its handler's `closed`, then close and free it. */
void fl_connection_destroy(struct fl_connection *connection);
void fl_connection_on_readable(int fd, short what, void *context);
void fl_connection_on_writable(int fd, short what, void *context);
