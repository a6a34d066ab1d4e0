#include "net/grpc.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>

#define PREFIX_SIZE 5

static const struct {
	const char *name;
	enum fl_code code;
} statuses[] = {
	{ "OK", FL_OK },
	{ "CANCELLED", FL_ELATER },
	{ "UNKNOWN", FL_EDATA },
	{ "INVALID_ARGUMENT", FL_EDATA },
	{ "DEADLINE_EXCEEDED", FL_ELATER },
	{ "NOT_FOUND", FL_EDATA },
	{ "ALREADY_EXISTS", FL_EDATA },
	{ "PERMISSION_DENIED", FL_EDENIED },
	{ "RESOURCE_EXHAUSTED", FL_EIO },
	{ "FAILED_PRECONDITION", FL_EDATA },
	{ "ABORTED", FL_ELATER },
	{ "OUT_OF_RANGE", FL_EDATA },
	{ "UNIMPLEMENTED", FL_EDATA },
	{ "INTERNAL", FL_EDATA },
	{ "UNAVAILABLE", FL_EUNREACHABLE },
	{ "DATA_LOSS", FL_EDATA },
	{ "UNAUTHENTICATED", FL_EDENIED },
};

const char *fl_grpc_status_name(enum fl_grpc_status status)
{
	return statuses[status < FL_COUNT(statuses) ? status : FL_GRPC_UNKNOWN].name;
}

enum fl_code fl_grpc_status_code(enum fl_grpc_status status)
{
	return statuses[status < FL_COUNT(statuses) ? status : FL_GRPC_UNKNOWN].code;
}

static enum fl_grpc_status status_for(enum fl_code code)
{
	switch (code) {
	case FL_ELATER:
		return FL_GRPC_DEADLINE_EXCEEDED;
	case FL_EDENIED:
		return FL_GRPC_PERMISSION_DENIED;
	case FL_EUNREACHABLE:
		return FL_GRPC_UNAVAILABLE;
	case FL_EIO:
		return FL_GRPC_RESOURCE_EXHAUSTED;
	default:
		return FL_GRPC_INVALID_ARGUMENT;
	}
}

bool fl_grpc_adopt_error(struct fl_grpc_fault *fault)
{
	fault->status = status_for(fault->error.code);
	return false;
}

void fl_grpc_encode_text(struct fl_buffer *out, const char *text)
{
	/* HTTP/2 forbids a space at either end of a value. */
	for (const char *next = text; *next; next++) {
		const unsigned char byte = (unsigned char)*next;

		if (byte < ' ' || byte > '~' || byte == '%' ||
		    (byte == ' ' && (next == text || !next[1])))
			fl_buffer_printf(out, "%%%02X", byte);
		else
			fl_buffer_add_byte(out, byte);
	}
}

void fl_grpc_frame(struct fl_buffer *head, uint64_t payload_size)
{
	const uint32_t length = htobe32((uint32_t)(head->size + payload_size));

	fl_buffer_reserve(head, PREFIX_SIZE);
	memmove(head->data + PREFIX_SIZE, head->data, head->size);
	head->data[0] = 0;
	memcpy(head->data + 1, &length, sizeof(length));
	fl_buffer_resize(head, head->size + PREFIX_SIZE);
}

static bool take_prefix_byte(struct fl_grpc_reader *reader, uint8_t byte,
			     struct fl_grpc_fault *fault)
{
	uint32_t length;

	reader->prefix[reader->prefix_size++] = byte;
	if (reader->prefix_size < PREFIX_SIZE)
		return true;
	memcpy(&length, reader->prefix + 1, sizeof(length));
	reader->message.left = be32toh(length);
	if (reader->prefix[0] != 0)
		return fl_grpc_fail(fault, FL_GRPC_UNIMPLEMENTED,
				    "the message is compressed; turn compression off");
	if (reader->message.left > FL_GRPC_MESSAGE_MAX)
		return fl_grpc_fail(fault, FL_GRPC_RESOURCE_EXHAUSTED,
				    "the message has %" PRIu64 " bytes, and the limit is %d",
				    reader->message.left, FL_GRPC_MESSAGE_MAX);
	return true;
}

static bool read_some(struct fl_grpc_reader *reader, const uint8_t *bytes, size_t size,
		      size_t *used, struct fl_grpc_fault *fault)
{
	*used = 1;
	if (reader->prefix_size < PREFIX_SIZE)
		return take_prefix_byte(reader, *bytes, fault);
	if (reader->message.left == 0)
		return fl_grpc_fail(fault, FL_GRPC_UNIMPLEMENTED, "the call has a second message");
	switch (fl_protobuf_read(&reader->message, bytes, size, used)) {
	case FL_PROTOBUF_PAYLOAD_BEGINS:
		return reader->payload_begins(reader, reader->message.run, fault);
	case FL_PROTOBUF_PAYLOAD_PART:
		return reader->payload_part(reader, bytes, *used, fault);
	case FL_PROTOBUF_MALFORMED:
		return fl_grpc_fail(fault, FL_GRPC_INTERNAL, "the message is not valid protobuf");
	default:
		return true;
	}
}

bool fl_grpc_read(struct fl_grpc_reader *reader, const uint8_t *bytes, size_t size,
		  struct fl_grpc_fault *fault)
{
	for (size_t done = 0, used; done < size; done += used)
		if (!read_some(reader, bytes + done, size - done, &used, fault))
			return false;
	return true;
}

bool fl_grpc_read_end(const struct fl_grpc_reader *reader, struct fl_grpc_fault *fault)
{
	if (reader->prefix_size == 0)
		return fl_grpc_fail(fault, FL_GRPC_UNIMPLEMENTED, "the call has no message");
	if (reader->prefix_size < PREFIX_SIZE || reader->message.left > 0)
		return fl_grpc_fail(fault, FL_GRPC_INTERNAL, "the message is cut short");
	return true;
}
