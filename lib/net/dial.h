/* The caller's end of a link: dialling, and reading and writing with a deadline.
 *
 * A `timeout` is how many seconds may pass without a byte moving; after that the call is FL_ELATER.
 * Only opening a dialer and dialling put a "where: " prefix on their messages. */
#pragma once
#include "net/address.h"
#include "net/link.h"
#include "net/proxy.h"

#define FL_CONNECT_TIMEOUT 10.0

/* What the command line says about a server. */
struct fl_endpoint {
	const char *server; /* NULL: FL_DEFAULT_SERVER. */
	const char *kit; /* NULL for plain text. A Unix socket ignores it: its mode guards it. */
	bool insecure; /* Plain text may leave this host. */
	const char *proxy; /* A URL. NULL: FL_PROXY. Empty: none. A Unix socket ignores it. */
	/* The host that the server's certificate must hold, if not the one dialled. It needs a kit.
	 * With it a Unix socket is taken for a tunnel's end, and uses TLS too. The pointer is
	 * kept. */
	const char *server_name;
	double connect_timeout;
	const struct fl_observer *observer;
};

struct fl_dialer {
	struct fl_address address;
	struct fl_proxy *proxy; /* NULL to dial directly. */
	struct fl_tls *tls;
	const char *server_name;
	bool insecure;
	double connect_timeout;
	/* The server was reached before, so a failed handshake or a proxy's refusal is no mistake
	 * in the set-up, and counts as FL_EUNREACHABLE. A refusal of our own kit comes after the
	 * handshake. */
	bool is_proven;
};

/* Parse the address and the proxy's URL, and load the kit. `http2` is for gRPC's TLS. */
enum fl_code fl_dialer_open(struct fl_dialer *dialer, const struct fl_endpoint *endpoint,
			    bool http2, struct fl_error *err) FL_MUST_USE;
/* Close the dialer's links first. Accepts a zeroed dialer, or one that failed to open. */
void fl_dialer_close(struct fl_dialer *dialer);
/* Connect and shake hands, trying again for connect_timeout. On failure the link is closed. */
enum fl_code fl_dial(const struct fl_dialer *dialer, struct fl_link *link,
		     struct fl_error *err) FL_MUST_USE;

/* Make one attempt to connect and shake hands, until `deadline` on fl_monotonic. */
enum fl_code fl_dial_once(const struct fl_dialer *dialer, struct fl_link *link, double deadline,
			  struct fl_error *err) FL_MUST_USE;

/* Wait for POLLIN, POLLOUT or both, until `deadline` on fl_monotonic. Returns those that are worth
 * a try, or 0 once the deadline has passed. */
int fl_link_wait(const struct fl_link *link, int events, double deadline);
/* Write whole lines, then a payload. Either may be empty. If the server has closed the link, the
 * error is the reason that it gave, if any. */
enum fl_code fl_link_send(struct fl_link *link, const struct fl_buffer *lines, const void *payload,
			  size_t size, double timeout, struct fl_error *err) FL_MUST_USE;
/* Read the next line, as fl_link_line does. A kind=error line is returned as that error. */
enum fl_code fl_link_receive(struct fl_link *link, struct fl_record *line, double timeout,
			     struct fl_error *err) FL_MUST_USE;
/* Read exactly `size` more bytes of the last line's payload. */
enum fl_code fl_link_receive_payload(struct fl_link *link, void *bytes, size_t size, double timeout,
				     struct fl_error *err) FL_MUST_USE;
