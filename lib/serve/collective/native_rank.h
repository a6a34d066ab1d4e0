/* A rank's call in flpipe's own protocol, from when it joins its group until it ends. Its payload
 * and result travel in data lines, or through the shared memory of net/rings.h. */
#pragma once
#include "serve/collective/participant.h"
#include "serve/core/server.h"

/* What all such calls share. */
struct fl_native_front {
	struct fl_groups *groups;
	/* The fields of the last large allgather's head, which all its ranks share. A copy for each
	 * would take memory and time quadratic in the number of ranks. */
	struct fl_chunk *head;
	struct fl_buffer head_lengths;
	size_t segments; /* How many calls have shared memory. */
};

/* A call as its request describes it. */
struct fl_native_call {
	struct fl_native_front *front;
	struct fl_connection *connection;
	struct fl_participant member;
	bool takes_echoes; /* In an allgather, the rank's own share need not be sent back. */
	bool takes_memory;
};

/* Enter a checked call in its group. This copies *call, takes over its member's layout and payload,
 * and replaces the connection's handler. */
void fl_native_join(const struct fl_native_call *call);
