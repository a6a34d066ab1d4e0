/* What each way of making a live call implements, and how it reads payloads and writes results. */
#pragma once
#include "base/owner.h"
#include "net/call.h"
#include "net/dial.h"

/* A payload of fl_call_payload bytes: in memory, or else behind `read`, which takes any range. */
struct fl_payload {
	const char *bytes;
	enum fl_code (*read)(struct fl_payload *payload, uint64_t offset, void *bytes, size_t size,
			     struct fl_error *err);
};

/* Where a result goes. It counts only once the call has succeeded. */
struct fl_sink {
	/* Comes first, and again whenever the result starts over. It may set `bytes`. */
	enum fl_code (*begin)(struct fl_sink *sink, const struct fl_head *head,
			      struct fl_error *err);
	char *bytes; /* Room for all of it, or else: */
	/* Takes it in order, in parts of any size. */
	enum fl_code (*write)(struct fl_sink *sink, uint64_t offset, const void *bytes, size_t size,
			      struct fl_error *err);
	bool needs_lengths; /* Of an allgather: head->lengths must be there. */
};

/* One file, and one row of the table in client.c. Its messages have their place. */
struct fl_transport {
	const char *scheme; /* "grpc://" starts an address; "mpi" is a whole one. */
	/* `is_persistent`: many calls may follow, so connect now. The endpoint does not last.
	 * `close` is called even if this fails, once *self is set. */
	enum fl_code (*open)(void **self, const struct fl_endpoint *endpoint, bool is_persistent,
			     struct fl_error *err);
	/* Only for a transport that knows the caller's place by itself. */
	void (*get_rank)(void *self, uint32_t *rank, uint32_t *size);
	/* It checks the call. With call->skips_result the sink gets no bytes. */
	enum fl_code (*call)(void *self, const struct fl_call *call, struct fl_payload *payload,
			     struct fl_sink *sink, struct fl_receipt *receipt,
			     struct fl_error *err);
	void (*close)(void *self);
};

extern const struct fl_transport fl_native_transport, fl_grpc_transport, fl_mpi_transport;

/* For transports, to serve both forms alike. */
enum fl_code fl_payload_read(struct fl_payload *payload, uint64_t offset, void *bytes, size_t size,
			     struct fl_error *err) FL_MUST_USE;
enum fl_code fl_sink_write(struct fl_sink *sink, uint64_t offset, const void *bytes, size_t size,
			   struct fl_error *err) FL_MUST_USE;
/* The tensor that holds this byte of an allreduce's payload. `offset` is below layout->bytes. */
const struct fl_tensor *fl_tensor_at(const struct fl_layout *layout, uint64_t offset);
