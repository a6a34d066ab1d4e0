/* The transport to fl-serve, in the protocol of flpipe-wire(5). */
#include <poll.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "collective/exchange.h"

#define STABLE_LINK_TIME 1.0 /* A link that broke sooner does not renew --connect-timeout. */
#define JUST_ANSWERED 50e-6
#define FIRST_PAUSE 0.05
#define LONGEST_PAUSE 2.0

struct native {
	struct fl_dialer dialer;
	struct fl_link link;
	struct fl_exchange_cache cache;
	double answered_at;
};

static enum fl_code open_native(void **self, const struct fl_endpoint *endpoint, bool is_persistent,
				struct fl_error *err)
{
	struct native *native = *self = fl_alloc(1, sizeof(*native));

	native->link = FL_LINK_CLOSED;
	FL_TRY(fl_dialer_open(&native->dialer, endpoint, false, err));
	return is_persistent ? fl_dial(&native->dialer, &native->link, err) : FL_OK;
}

static void close_native(void *self)
{
	struct native *native = self;

	fl_link_close(&native->link);
	fl_dialer_close(&native->dialer);
	fl_exchange_cache_free(&native->cache);
	free(native);
}

/* Between calls, a link is readable only if the server is closing it. Within JUST_ANSWERED seconds
 * of an answer that is too unlikely to check, since the check takes a twentieth of a small call. */
static bool is_linked(struct native *native)
{
	return native->link.fd >= 0 && (fl_monotonic() < native->answered_at + JUST_ANSWERED ||
					!fl_link_wait(&native->link, POLLIN, 0));
}

/* Retry after a broken link, but only a call with a seq. Any other may have been committed without
 * our knowing, and its repeat would then join the group's next collective. */
static enum fl_code call_native(void *self, const struct fl_call *call, struct fl_payload *payload,
				struct fl_sink *sink, struct fl_receipt *receipt,
				struct fl_error *err)
{
	struct native *native = self;
	double deadline = 0, pause = 0;

	FL_TRY(fl_call_check(call, err));
	for (;;) {
		struct fl_exchange exchange = { &native->link, &native->cache, call,
						payload,       sink,	       receipt };

		if (!is_linked(native)) {
			fl_link_close(&native->link);
			FL_TRY(fl_dial(&native->dialer, &native->link, err));
		}
		native->dialer.is_proven = true;

		const double start = fl_monotonic();
		const enum fl_code code = fl_exchange_run(&exchange, err);

		native->answered_at = fl_monotonic();
		if (code != FL_OK || exchange.parts[1].iov_len > 0)
			fl_link_close(&native->link);
		if (code == FL_OK || exchange.is_local_error)
			return code;
		if (deadline == 0 || fl_monotonic() - start > STABLE_LINK_TIME) {
			deadline = fl_monotonic() + native->dialer.connect_timeout;
			pause = FIRST_PAUSE;
		}
		if (code == FL_EUNREACHABLE && !call->has_seq)
			return fl_fail_at(err, "%s: a call without a seq cannot be resumed",
					  native->dialer.address.text);
		if (code != FL_EUNREACHABLE || fl_monotonic() >= deadline)
			return fl_fail_at(err, "%s", native->dialer.address.text);
		/* The pause is partly random, so that the ranks do not all come back at once. */
		fl_sleep(FL_MIN(pause * (0.5 + arc4random_uniform(500) / 1000.0),
				deadline - fl_monotonic()));
		pause = FL_MIN(pause * 2, LONGEST_PAUSE);
	}
}

const struct fl_transport fl_native_transport = { .open = open_native,
						  .call = call_native,
						  .close = close_native };
