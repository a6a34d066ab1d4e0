/* As much of Protocol Buffers as flat messages with one bytes field need. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"

#define FL_PROTOBUF_FIELDS 6 /* Fields with this number or a higher one are skipped. */

/* Append a field, unless its value or size is 0. For bytes, only the tag and length are put. */
void fl_protobuf_put_number(struct fl_buffer *message, unsigned field, uint64_t value);
void fl_protobuf_put_bytes_head(struct fl_buffer *message, unsigned field, uint64_t size);
/* Unlike those above, these append the field even if its value is 0. */
void fl_protobuf_put_float(struct fl_buffer *message, unsigned field, float value);
void fl_protobuf_put_double(struct fl_buffer *message, unsigned field, double value);

/* Reads a message that comes in parts. Zero it, then set the first two members. */
struct fl_protobuf_reader {
	uint64_t left; /* The bytes of the message that are still to be read. */
	unsigned payload_field;
	uint64_t numbers[FL_PROTOBUF_FIELDS]; /* The varints so far, by field. */
	uint64_t run; /* What is left of the payload, or of a field that is skipped. */

	int state;
	uint64_t varint;
	unsigned shift, field, group_depth;
};

enum fl_protobuf_event {
	FL_PROTOBUF_NOTHING,
	/* A payload of `run` bytes follows, replacing any earlier one. */
	FL_PROTOBUF_PAYLOAD_BEGINS,
	FL_PROTOBUF_PAYLOAD_PART, /* The bytes just used belong to the payload. */
	FL_PROTOBUF_MALFORMED,
};

/* Read at least one of `size` bytes, and count them in *used. reader->left must not be 0. */
enum fl_protobuf_event fl_protobuf_read(struct fl_protobuf_reader *reader, const uint8_t *bytes,
					size_t size, size_t *used);
