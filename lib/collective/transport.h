/* What each way of making a live call implements, and how it reads payloads and writes results. */
#pragma once
#include "base/owner.h"
#include "net/call.h"
#include "net/dial.h"

/* What a rank sends: fl_call_payload bytes. If `bytes` is NULL, `read` gives any range of them. */
struct fl_payload {
	const char *bytes;
	enum fl_code (*read)(struct fl_payload *payload, uint64_t offset, void *bytes, size_t size,
			     struct fl_error *err);
};

/* Where a result goes. What it has received is valid only once the call has succeeded. */
struct fl_sink {
	/* Called first, and again whenever the result starts over. It may set `bytes`. */
	enum fl_code (*begin)(struct fl_sink *sink, const struct fl_head *head,
			      struct fl_error *err);
	char *bytes; /* Room for the whole result, or NULL. */
	/* Called with the result in order, in parts of any size, if `bytes` is NULL. */
	enum fl_code (*write)(struct fl_sink *sink, uint64_t offset, const void *bytes, size_t size,
			      struct fl_error *err);
	bool needs_lengths; /* In an allgather, `begin` needs head->lengths. */
};

/* Each transport has a file, and a row in client.c. Its messages include their "where: " prefix. */
struct fl_transport {
	const char *scheme; /* "grpc://" starts an address; "mpi" is a whole one. */
	/* With `is_persistent`, many calls may follow, so connect at once. Do not keep `endpoint`.
	 * Once *self is set, `close` is called even if this fails. */
	enum fl_code (*open)(void **self, const struct fl_endpoint *endpoint, bool is_persistent,
			     struct fl_error *err);
	/* NULL unless the transport knows the caller's rank and size by itself. */
	void (*get_rank)(void *self, uint32_t *rank, uint32_t *size);
	/* Must check the call first. With call->skips_result the sink gets no bytes. */
	enum fl_code (*call)(void *self, const struct fl_call *call, struct fl_payload *payload,
			     struct fl_sink *sink, struct fl_receipt *receipt,
			     struct fl_error *err);
	void (*close)(void *self);
};

extern const struct fl_transport fl_native_transport, fl_grpc_transport, fl_mpi_transport;

/* Read a payload or write to a sink, whether it is in memory or behind a callback. */
enum fl_code fl_payload_read(struct fl_payload *payload, uint64_t offset, void *bytes, size_t size,
			     struct fl_error *err) FL_MUST_USE;
enum fl_code fl_sink_write(struct fl_sink *sink, uint64_t offset, const void *bytes, size_t size,
			   struct fl_error *err) FL_MUST_USE;
