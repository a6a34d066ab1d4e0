#include "serve/core/loop.h"

#include "base/memory.h"

#define LONGEST_WAIT 1e9

struct event *fl_event_new(struct event_base *loop, int fd, short what, event_callback_fn callback,
			   void *context)
{
	struct event *event = event_new(loop, fd, what, callback, context);

	if (!event)
		fl_out_of_memory();
	return event;
}

void fl_event_after(struct event *event, double seconds)
{
	const long long microseconds = (long long)(FL_MIN(FL_MAX(seconds, 0), LONGEST_WAIT) * 1e6);
	const struct timeval delay = { microseconds / 1000000, microseconds % 1000000 };

	event_add(event, &delay);
}

void fl_event_soon(struct event *event)
{
	event_active(event, 0, 1);
}

/* event_add ignores an event whose callback is already due, so event_del cancels that first. */
void fl_event_resume(struct event *event)
{
	if (!event_pending(event, EV_READ, NULL)) {
		event_del(event);
		event_add(event, NULL);
	}
	fl_event_soon(event);
}

void fl_event_free(struct event *event)
{
	if (event)
		event_free(event);
}
