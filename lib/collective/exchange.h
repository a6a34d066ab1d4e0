/* One attempt at a call on a link to fl-serve. The payload goes out while the result comes in. */
#pragma once
#include "base/checksum.h"
#include "collective/transport.h"
#include "net/rings.h"

/* Buffers and timings that are kept from call to call. A zeroed cache is empty. */
struct fl_exchange_cache {
	struct fl_buffer line, tensors, outgoing, incoming;
	struct fl_hasher *hasher;
	bool was_quick; /* The last call was quick enough to make spinning worthwhile. */
	double no_spin_until;
	unsigned cpus;
};

void fl_exchange_cache_free(struct fl_exchange_cache *cache);

/* Set the fields down to `receipt`, and zero the rest. */
struct fl_exchange {
	struct fl_link *link;
	struct fl_exchange_cache *cache;
	const struct fl_call *call;
	struct fl_payload *payload;
	struct fl_sink *sink;
	struct fl_receipt *receipt;

	bool is_local_error; /* The payload or the sink failed, so the message has its prefix. */
	struct iovec parts[2]; /* What is left to write of a data line and its bytes. */
	uint64_t attempt, to_send, sent;
	bool has_begun, is_committed, cannot_write;
	uint64_t length, received;
	struct fl_rings rings;
	bool is_newly_mapped; /* The server has yet to hear that we have mapped the rings. */
};

/* The link can take another call only if this succeeds and exchange->parts is fully written. */
enum fl_code fl_exchange_run(struct fl_exchange *exchange, struct fl_error *err) FL_MUST_USE;
