/* gRPC's statuses, and the body of a unary call: one message behind a flag and a length. */
#pragma once
#include <stdbool.h>

#include "net/protobuf.h"

#define FL_GRPC_MESSAGE_MAX INT32_MAX
#define FL_GRPC_PAYLOAD_MAX (FL_GRPC_MESSAGE_MAX - 64) /* Leaves room for the other fields. */
#define FL_GRPC_CONTENT_TYPE "application/grpc"

enum fl_grpc_status {
	FL_GRPC_OK = 0,
	FL_GRPC_UNKNOWN = 2,
	FL_GRPC_INVALID_ARGUMENT = 3,
	FL_GRPC_DEADLINE_EXCEEDED = 4,
	FL_GRPC_ALREADY_EXISTS = 6,
	FL_GRPC_PERMISSION_DENIED = 7,
	FL_GRPC_RESOURCE_EXHAUSTED = 8,
	FL_GRPC_FAILED_PRECONDITION = 9,
	FL_GRPC_ABORTED = 10,
	FL_GRPC_UNIMPLEMENTED = 12,
	FL_GRPC_INTERNAL = 13,
	FL_GRPC_UNAVAILABLE = 14,
	FL_GRPC_UNAUTHENTICATED = 16,
};

/* A function that takes a fault fills it when it returns false. */
struct fl_grpc_fault {
	enum fl_grpc_status status;
	struct fl_error error; /* Its code is the exit status that goes with `status`. */
};

const char *fl_grpc_status_name(enum fl_grpc_status status);
enum fl_code fl_grpc_status_code(enum fl_grpc_status status);
/* Fill *fault and yield false. */
#define fl_grpc_fail(fault, grpc_status, ...)                                          \
	(fl_error_set(&(fault)->error, fl_grpc_status_code(grpc_status), __VA_ARGS__), \
	 (fault)->status = (grpc_status), false)
/* Give a filled `error` the status that fits its code. Returns false. */
bool fl_grpc_adopt_error(struct fl_grpc_fault *fault);

/* Append the text, percent-encoded as the grpc-message header wants it. */
void fl_grpc_encode_text(struct fl_buffer *out, const char *text);

/* `head` holds a message's fields, all but the bytes of a last payload of `payload_size`. Put
 * gRPC's flag and length before them. */
void fl_grpc_frame(struct fl_buffer *head, uint64_t payload_size);

/* Reads a body that comes in parts. Zero it, then set message.payload_field and both callbacks. */
struct fl_grpc_reader {
	struct fl_protobuf_reader message;
	bool (*payload_begins)(struct fl_grpc_reader *reader, size_t size,
			       struct fl_grpc_fault *fault);
	bool (*payload_part)(struct fl_grpc_reader *reader, const void *bytes, size_t size,
			     struct fl_grpc_fault *fault);
	uint8_t prefix[5];
	size_t prefix_size;
};

bool fl_grpc_read(struct fl_grpc_reader *reader, const uint8_t *bytes, size_t size,
		  struct fl_grpc_fault *fault) FL_MUST_USE;
/* Call at the end of the body. False unless the body held a whole message. */
bool fl_grpc_read_end(const struct fl_grpc_reader *reader, struct fl_grpc_fault *fault) FL_MUST_USE;
