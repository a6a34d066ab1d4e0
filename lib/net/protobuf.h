/* As much of Protocol Buffers as flat messages with one bytes field need. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"

#define FL_PROTOBUF_FIELDS 6 /* Numbers from here on are unknown, and skipped. */

/* Append a field. A number is left out if it is 0, and bytes get only their tag and length. */
void fl_protobuf_put_number(struct fl_buffer *message, unsigned field, uint64_t value);
void fl_protobuf_put_bytes_head(struct fl_buffer *message, unsigned field, uint64_t size);

/* Reads a message that comes in parts. Zero it, then set the first two members. */
struct fl_protobuf_reader {
	uint64_t left; /* Of the message. */
	unsigned payload_field;
	uint64_t numbers[FL_PROTOBUF_FIELDS]; /* The varints so far, by field. */
	uint64_t run; /* What is left of the payload, or of a field that is skipped. */

	int state;
	uint64_t varint;
	unsigned shift, field, group_depth;
};

enum fl_protobuf_event {
	FL_PROTOBUF_NOTHING,
	FL_PROTOBUF_PAYLOAD_BEGINS, /* With `run` bytes. It replaces an earlier one. */
	FL_PROTOBUF_PAYLOAD_PART, /* The bytes that were used. */
	FL_PROTOBUF_MALFORMED,
};

/* Use at least one of `size` bytes. The message must have some left. */
enum fl_protobuf_event fl_protobuf_read(struct fl_protobuf_reader *reader, const uint8_t *bytes,
					size_t size, size_t *used);
