/* Unary gRPC calls, one at a time, on a persistent connection. Payloads go and come in parts. */
#pragma once
#include "collective/transport.h"
#include "net/grpc.h"
#include "net/http2.h"

struct fl_grpc_caller {
	struct fl_dialer dialer;
	struct fl_http2 http2;
	bool is_ready; /* The server's settings have come. */
	struct fl_grpc_unary *unary; /* The call under way. */
	struct fl_buffer block;
};

/* Set the fields down to `sink`, and zero the rest. */
struct fl_grpc_unary {
	const char *path;
	const nghttp2_nv *headers; /* Beyond those that gRPC asks for. */
	size_t header_count;
	struct fl_buffer *fields; /* The request without the payload's bytes, and not yet framed. */
	struct fl_payload *payload;
	uint64_t payload_size;
	double timeout;
	struct fl_head head; /* For the sink. */
	bool knows_length; /* A reply of another length than the head's is refused. */
	bool skips_result;
	struct fl_sink *sink;

	struct fl_grpc_caller *caller;
	int32_t stream;
	struct fl_http2_body body;
	struct fl_grpc_reader reader;
	uint64_t sent, received;
	bool has_begun, is_closed, has_status;
	uint64_t http_status, status;
	struct fl_buffer message;
	struct fl_grpc_fault fault; /* A failure that this end found, not the server's status. */
	bool is_local_error; /* The payload or the sink failed, so the message has its prefix. */
};

/* `endpoint->server` is HOST:PORT. Close the caller even after a failure. */
enum fl_code fl_grpc_caller_open(struct fl_grpc_caller *caller, const struct fl_endpoint *endpoint,
				 struct fl_error *err) FL_MUST_USE;
/* Unless the last connection is still usable, dial and wait until the server is ready. */
enum fl_code fl_grpc_caller_connect(struct fl_grpc_caller *caller,
				    struct fl_error *err) FL_MUST_USE;
/* A status other than OK becomes "grpc://ADDRESS: STATUS: message", with the code that fits it. */
enum fl_code fl_grpc_caller_call(struct fl_grpc_caller *caller, struct fl_grpc_unary *unary,
				 struct fl_error *err) FL_MUST_USE;
void fl_grpc_caller_close(struct fl_grpc_caller *caller);
