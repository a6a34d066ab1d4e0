/* The caller's end of a link: dialling, and reading and writing with a deadline.
 *
 * A `timeout` is the longest that nothing may move, in seconds; past it the call is FL_ELATER.
 * Only the messages of the dialer and fl_dial have a place. */
#pragma once
#include "net/address.h"
#include "net/link.h"

#define FL_CONNECT_TIMEOUT 10.0

/* What the command line says about a server. */
struct fl_endpoint {
	const char *server; /* NULL: FL_DEFAULT_SERVER. */
	const char *kit; /* Or NULL. A Unix socket does without: its mode guards it. */
	bool insecure; /* Plain text may leave this host. */
	double connect_timeout;
	const struct fl_observer *observer;
};

struct fl_dialer {
	struct fl_address address;
	struct fl_tls *tls;
	bool insecure;
	double connect_timeout;
};

/* Parse the address and load the kit. `http2` is for gRPC's TLS. */
enum fl_code fl_dialer_open(struct fl_dialer *dialer, const struct fl_endpoint *endpoint,
			    bool http2, struct fl_error *err) FL_MUST_USE;
/* After its links. Accepts a zeroed dialer, or one that failed to open. */
void fl_dialer_close(struct fl_dialer *dialer);
/* Connect and shake hands, trying again for connect_timeout. On failure the link is closed. */
enum fl_code fl_dial(const struct fl_dialer *dialer, struct fl_link *link,
		     struct fl_error *err) FL_MUST_USE;

/* One attempt of that, until `deadline` on fl_monotonic. */
enum fl_code fl_dial_once(const struct fl_dialer *dialer, struct fl_link *link, double deadline,
			  struct fl_error *err) FL_MUST_USE;

/* Wait for POLLIN, POLLOUT or both, until `deadline` on fl_monotonic. Returns those that are worth
 * a try, or 0 once the deadline has passed. */
int fl_link_wait(const struct fl_link *link, int events, double deadline);
/* Write whole lines, then a payload. Either may be empty. If the server has closed the link, the
 * error is the reason that it gave, if any. */
enum fl_code fl_link_send(struct fl_link *link, const struct fl_buffer *lines, const void *payload,
			  size_t size, double timeout, struct fl_error *err) FL_MUST_USE;
/* The next line, as fl_link_line gives it. A kind=error line becomes that error. */
enum fl_code fl_link_receive(struct fl_link *link, struct fl_record *line, double timeout,
			     struct fl_error *err) FL_MUST_USE;
/* Exactly `size` more bytes of that line's payload. */
enum fl_code fl_link_receive_payload(struct fl_link *link, void *bytes, size_t size, double timeout,
				     struct fl_error *err) FL_MUST_USE;
/* After a failed write: replace *err by the server's last words, if it left any. */
enum fl_code fl_link_read_error(struct fl_link *link, struct fl_error *err) FL_MUST_USE;
