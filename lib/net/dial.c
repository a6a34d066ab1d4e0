#include "net/dial.h"

#include <errno.h>
#include <poll.h>

#include "base/clock.h"
#include "base/memory.h"
#include "net/socket.h"
#include "net/wire.h"

#define FIRST_PAUSE 0.002
#define LONGEST_PAUSE 0.25
#define SHORTEST_ATTEMPT 2.0 /* Even the last attempt gets time for a distant server to answer. */

enum fl_code fl_dialer_open(struct fl_dialer *dialer, const struct fl_endpoint *endpoint,
			    bool http2, struct fl_error *err)
{
	const struct fl_tls_options tls = { .kit = endpoint->kit,
					    .http2 = http2,
					    .observer = endpoint->observer };

	*dialer = (struct fl_dialer){ .insecure = endpoint->insecure,
				      .connect_timeout = endpoint->connect_timeout };
	FL_TRY(fl_address_parse(&dialer->address,
				endpoint->server ? endpoint->server : FL_DEFAULT_SERVER, err));
	return endpoint->kit && !dialer->address.is_path ? fl_tls_open(&dialer->tls, &tls, err) :
							   FL_OK;
}

void fl_dialer_close(struct fl_dialer *dialer)
{
	fl_tls_free(dialer->tls);
	dialer->tls = NULL;
}

static enum fl_code shake_hands(struct fl_link *link, double deadline, struct fl_error *err)
{
	for (;;) {
		bool is_done;

		FL_TRY(fl_link_handshake(link, &is_done, err));
		if (is_done)
			return FL_OK;
		if (!fl_link_wait(link, link->tls_waits_for, deadline))
			return fl_fail(err, FL_EUNREACHABLE, "no answer to the TLS handshake");
	}
}

enum fl_code fl_dial_once(const struct fl_dialer *dialer, struct fl_link *link, double deadline,
			  struct fl_error *err)
{
	*link = FL_LINK_CLOSED;
	FL_TRY(fl_connect(&link->fd, &dialer->address, dialer->tls || dialer->insecure, deadline,
			  err));
	if (!dialer->tls)
		return FL_OK;
	link->tls = fl_tls_start(dialer->tls, link->fd, dialer->address.host);
	if (shake_hands(link, deadline, err) == FL_OK)
		return FL_OK;
	fl_link_close(link);
	if (dialer->is_proven)
		err->code = FL_EUNREACHABLE;
	return fl_fail_at(err, "%s", dialer->address.text);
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

enum fl_code fl_link_read_error(struct fl_link *link, struct fl_error *err)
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
			return fl_link_read_error(link, err);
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
