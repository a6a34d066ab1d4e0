/* Helpers for libevent: timers, deferred callbacks and paused sockets. */
#pragma once
#include <event2/event.h>

#include "base/owner.h"

/* As event_new, but never NULL. An `fd` of -1 and no `what` make a timer. */
struct event *fl_event_new(struct event_base *loop, int fd, short what, event_callback_fn callback,
			   void *context);
/* For a timer: call back after `seconds`. With 0, the sockets get a turn first. */
void fl_event_after(struct event *event, double seconds);
/* Call back once the present callback has returned. Such callbacks run before any socket or timer,
 * so an endless chain of them would starve the loop. */
void fl_event_soon(struct event *event);
/* Watch a socket for reading again after event_del, and call back soon. */
void fl_event_resume(struct event *event);
void fl_event_free(struct event *event); /* Accepts NULL. */
