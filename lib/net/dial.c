#include "net/dial.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "net/socket.h"
#include "net/wire.h"

#define FIRST_PAUSE 0.002
#define LONGEST_PAUSE 0.25
#define SHORTEST_ATTEMPT 2.0 /* Even the last attempt gets time for a distant server to answer. */

static bool is_set(const char *text)
{
	return text && *text;
}

static enum fl_code choose_proxy(struct fl_dialer *dialer, const struct fl_endpoint *endpoint,
				 struct fl_error *err)
{
	const char *url = endpoint->proxy ? endpoint->proxy : secure_getenv("FL_PROXY");
	const char *source = endpoint->proxy ? "--proxy" : "FL_PROXY";

	if (!is_set(url) || dialer->address.is_path)
		return FL_OK;
	dialer->proxy = fl_alloc(1, sizeof(*dialer->proxy));
	if (fl_proxy_parse(dialer->proxy, url, &dialer->address, err) != FL_OK)
		return fl_fail_at(err, "%s", source);
	/* Only the proxy knows where a tunnel leads, even one to a loopback address. */
	if (!endpoint->kit && !endpoint->insecure)
		return fl_fail(err, FL_EDENIED,
			       "%s: going through the proxy of %s needs --kit, or --insecure on a "
			       "network that you trust",
			       dialer->address.text, source);
	return FL_OK;
}

enum fl_code fl_dialer_open(struct fl_dialer *dialer, const struct fl_endpoint *endpoint,
			    bool http2, struct fl_error *err)
{
	const struct fl_tls_options tls = { .kit = endpoint->kit,
					    .http2 = http2,
					    .observer = endpoint->observer };

	*dialer = (struct fl_dialer){ .server_name = endpoint->server_name,
				      .insecure = endpoint->insecure,
				      .connect_timeout = endpoint->connect_timeout };
	FL_TRY(fl_address_parse(&dialer->address,
				endpoint->server ? endpoint->server : FL_DEFAULT_SERVER, err));
	FL_TRY(choose_proxy(dialer, endpoint, err));
	if (!endpoint->kit || (dialer->address.is_path && !dialer->server_name))
		return FL_OK;
	return fl_tls_open(&dialer->tls, &tls, err);
}

void fl_dialer_close(struct fl_dialer *dialer)
{
	fl_tls_free(dialer->tls);
	dialer->tls = NULL;
	if (dialer->proxy)
		fl_buffer_free(&dialer->proxy->request);
	free(dialer->proxy);
	dialer->proxy = NULL;
}

/* The answer is read a byte at a time, because what follows it is the server's. */
static enum fl_code ask_for_tunnel(const struct fl_proxy *proxy, struct fl_link *link,
				   struct fl_buffer *head, double deadline, struct fl_error *err)
{
	struct iovec unsent = { proxy->request.data, proxy->request.size };
	enum fl_code code = FL_NO;

	while (code == FL_NO) {
		size_t moved;
		char byte;

		if (fl_monotonic() >= deadline ||
		    !fl_link_wait(link, unsent.iov_len ? POLLOUT : POLLIN, deadline))
			return fl_fail(err, FL_EUNREACHABLE, "no answer to CONNECT");
		if (unsent.iov_len) {
			FL_TRY(fl_link_write(link, &unsent, 1, &moved, err));
			fl_parts_advance(&unsent, 1, moved);
		} else {
			FL_TRY(fl_link_read(link, &byte, 1, &moved, err));
			code = moved ? fl_proxy_take_byte(proxy, head, byte, err) : FL_NO;
		}
	}
	return code;
}

static enum fl_code open_tunnel(const struct fl_proxy *proxy, struct fl_link *link, double deadline,
				struct fl_error *err)
{
	struct fl_buffer head = { 0 };

	FL_TRY(fl_connect(&link->fd, &proxy->address, true, deadline, err));

	const enum fl_code code = ask_for_tunnel(proxy, link, &head, deadline, err);

	fl_buffer_free(&head);
	return code == FL_OK ? FL_OK : fl_fail_at(err, "%s", proxy->address.text);
}

static enum fl_code shake_hands(const struct fl_dialer *dialer, struct fl_link *link,
				double deadline, struct fl_error *err)
{
	if (!dialer->tls)
		return FL_OK;
	link->tls = fl_tls_start(dialer->tls, link->fd,
				 dialer->server_name ? dialer->server_name : dialer->address.host);
	for (;;) {
		bool is_done;

		FL_TRY(fl_link_handshake(link, &is_done, err));
		if (is_done)
			return FL_OK;
		if (!fl_link_wait(link, link->tls_waits_for, deadline))
			return fl_fail(err, FL_EUNREACHABLE, "no answer to the TLS handshake");
	}
}

/* Give up a link that was being set up. */
static enum fl_code hang_up(const struct fl_dialer *dialer, struct fl_link *link,
			    struct fl_error *err)
{
	fl_link_close(link);
	if (dialer->is_proven)
		err->code = FL_EUNREACHABLE;
	return fl_fail_at(err, "%s", dialer->address.text);
}

static enum fl_code dial_directly(const struct fl_dialer *dialer, struct fl_link *link,
				  double deadline, struct fl_error *err)
{
	FL_TRY(fl_connect(&link->fd, &dialer->address, dialer->tls || dialer->insecure, deadline,
			  err));
	link->takes_descriptors = dialer->address.is_path && !dialer->tls;
	return shake_hands(dialer, link, deadline, err) == FL_OK ? FL_OK :
								   hang_up(dialer, link, err);
}

static enum fl_code dial_through_proxy(const struct fl_dialer *dialer, struct fl_link *link,
				       double deadline, struct fl_error *err)
{
	if (open_tunnel(dialer->proxy, link, deadline, err) != FL_OK)
		return hang_up(dialer, link, err);
	if (shake_hands(dialer, link, deadline, err) == FL_OK)
		return FL_OK;
	/* A proxy that inspects TLS fails here, and would otherwise pass for a faulty server. */
	fl_error_prefix(err, "through %s", dialer->proxy->address.text);
	return hang_up(dialer, link, err);
}

enum fl_code fl_dial_once(const struct fl_dialer *dialer, struct fl_link *link, double deadline,
			  struct fl_error *err)
{
	const char *variable = is_set(getenv("https_proxy")) ? "https_proxy" : "HTTPS_PROXY";

	*link = FL_LINK_CLOSED;
	if (dialer->proxy)
		return dial_through_proxy(dialer, link, deadline, err);
	if (dial_directly(dialer, link, deadline, err) == FL_OK)
		return FL_OK;
	/* Scripts that dial directly may run where this variable is set, so it is only a hint. */
	if (!dialer->address.is_path && is_set(getenv(variable)))
		fl_error_set(err, err->code,
			     "%s (%s is not used: name a proxy with --proxy or FL_PROXY)",
			     err->message, variable);
	return fl_failure(err);
}

enum fl_code fl_dial(const struct fl_dialer *dialer, struct fl_link *link, struct fl_error *err)
{
	const double deadline = fl_monotonic() + dialer->connect_timeout;
	double pause = FIRST_PAUSE;

	for (;;) {
		const enum fl_code code = fl_dial_once(
			dialer, link, FL_MAX(deadline, fl_monotonic() + SHORTEST_ATTEMPT), err);
		const double left = deadline - fl_monotonic();

		if (code != FL_EUNREACHABLE)
			return code;
		if (left <= 0) {
			const struct fl_error last = *err;

			return fl_fail(err, code, "%s; no server there after %gs", last.message,
				       dialer->connect_timeout);
		}
		fl_sleep(FL_MIN(pause, left));
		pause = FL_MIN(pause * 1.5, LONGEST_PAUSE);
	}
}

int fl_link_wait(const struct fl_link *link, int events, double deadline)
{
	struct pollfd wait = { .fd = link->fd, .events = (short)(events | link->tls_waits_for) };
	int ready;

	if ((events & POLLIN) && !link->tls_waits_for && fl_link_has_input(link))
		return events;
	do
		ready = poll(&wait, 1, fl_milliseconds_until(deadline));
	while (ready < 0 ? errno == EINTR : ready == 0 && fl_monotonic() < deadline);
	if (ready == 0)
		return 0;
	return ready < 0 || (wait.revents & ~events) ? events : wait.revents;
}

static enum fl_code await(const struct fl_link *link, int events, double timeout,
			  struct fl_error *err)
{
	const double end = fl_monotonic() + timeout;

	do {
		if (link->on_wait)
			FL_TRY(link->on_wait(link->owner, events, err));
		if (fl_link_wait(link, events,
				 link->on_wait ? FL_MIN(end, fl_monotonic() + FL_WAIT_STEP) : end))
			return FL_OK;
	} while (fl_monotonic() < end);
	return fl_fail(err, FL_ELATER, "the server %s nothing for %gs",
		       events == POLLIN ? "said" : "took", timeout);
}

/* After a failed write, read on for a better reason, such as an error line, to replace *err. */
static enum fl_code read_error(struct fl_link *link, struct fl_error *err)
{
	struct fl_record line;
	struct fl_error said;
	enum fl_code code = FL_OK;
	bool got;

	while (code == FL_OK && fl_link_wait(link, POLLIN, 0))
		if ((code = fl_link_line(link, &line, &got, &said)) == FL_OK && got)
			code = fl_wire_error(&line, &said);
	if (code != FL_OK)
		*err = said;
	return fl_failure(err);
}

enum fl_code fl_link_send(struct fl_link *link, const struct fl_buffer *lines, const void *payload,
			  size_t size, double timeout, struct fl_error *err)
{
	struct iovec parts[] = { { lines ? lines->data : NULL, lines ? lines->size : 0 },
				 { (void *)payload, size } };

	while (parts[0].iov_len + parts[1].iov_len > 0) {
		size_t sent;

		if (fl_link_write(link, parts, 2, &sent, err) != FL_OK)
			return read_error(link, err);
		if (sent == 0)
			FL_TRY(await(link, POLLOUT, timeout, err));
		fl_parts_advance(parts, 2, sent);
	}
	return FL_OK;
}

enum fl_code fl_link_receive(struct fl_link *link, struct fl_record *line, double timeout,
			     struct fl_error *err)
{
	for (bool got = false; !got;) {
		FL_TRY(await(link, POLLIN, timeout, err));
		FL_TRY(fl_link_line(link, line, &got, err));
	}
	return fl_wire_error(line, err);
}

enum fl_code fl_link_receive_payload(struct fl_link *link, void *bytes, size_t size, double timeout,
				     struct fl_error *err)
{
	if (size > link->payload_left)
		return fl_fail(err, FL_EDATA, "a payload is shorter than it should be");
	for (size_t done = 0, got; done < size; done += got) {
		FL_TRY(fl_link_payload(link, (char *)bytes + done, size - done, &got, err));
		if (got == 0)
			FL_TRY(await(link, POLLIN, timeout, err));
	}
	return FL_OK;
}
