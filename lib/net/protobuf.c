#include "net/protobuf.h"

#include <stdbool.h>

#include "base/memory.h"

enum wire_type {
	VARINT,
	FIXED64,
	BYTES,
	GROUP_START,
	GROUP_END,
	FIXED32
};
enum state {
	AT_TAG,
	AT_NUMBER,
	AT_LENGTH,
	IN_PAYLOAD,
	IN_SKIPPED
};

static void put_varint(struct fl_buffer *message, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		fl_buffer_add_byte(message, (int)(value & 0x7f) | 0x80);
	fl_buffer_add_byte(message, (int)value);
}

static void put_field(struct fl_buffer *message, unsigned field, enum wire_type type,
		      uint64_t value)
{
	if (value == 0)
		return;
	put_varint(message, field << 3 | type);
	put_varint(message, value);
}

void fl_protobuf_put_number(struct fl_buffer *message, unsigned field, uint64_t value)
{
	put_field(message, field, VARINT, value);
}

void fl_protobuf_put_bytes_head(struct fl_buffer *message, unsigned field, uint64_t size)
{
	put_field(message, field, BYTES, size);
}

void fl_protobuf_put_float(struct fl_buffer *message, unsigned field, float value)
{
	put_varint(message, field << 3 | FIXED32);
	fl_buffer_add(message, &value, sizeof(value));
}

void fl_protobuf_put_double(struct fl_buffer *message, unsigned field, double value)
{
	put_varint(message, field << 3 | FIXED64);
	fl_buffer_add(message, &value, sizeof(value));
}

static enum fl_protobuf_event begin_run(struct fl_protobuf_reader *reader, uint64_t size,
					bool is_payload)
{
	if (size > reader->left)
		return FL_PROTOBUF_MALFORMED;
	reader->run = size;
	reader->state = size == 0 ? AT_TAG : is_payload ? IN_PAYLOAD : IN_SKIPPED;
	return is_payload ? FL_PROTOBUF_PAYLOAD_BEGINS : FL_PROTOBUF_NOTHING;
}

static enum fl_protobuf_event take_tag(struct fl_protobuf_reader *reader, uint64_t tag)
{
	if (tag >> 3 == 0 || tag > UINT32_MAX)
		return FL_PROTOBUF_MALFORMED;
	reader->field = reader->group_depth ? FL_PROTOBUF_FIELDS : (unsigned)(tag >> 3);
	switch (tag & 7) {
	case VARINT:
		reader->state = AT_NUMBER;
		return FL_PROTOBUF_NOTHING;
	case BYTES:
		reader->state = AT_LENGTH;
		return FL_PROTOBUF_NOTHING;
	case FIXED64:
		return begin_run(reader, 8, false);
	case FIXED32:
		return begin_run(reader, 4, false);
	case GROUP_START:
		reader->group_depth++;
		return FL_PROTOBUF_NOTHING;
	case GROUP_END:
		return reader->group_depth-- ? FL_PROTOBUF_NOTHING : FL_PROTOBUF_MALFORMED;
	default:
		return FL_PROTOBUF_MALFORMED;
	}
}

static enum fl_protobuf_event take_varint_byte(struct fl_protobuf_reader *reader, uint8_t byte)
{
	const uint64_t value = reader->varint | (uint64_t)(byte & 0x7f) << reader->shift;

	reader->varint = byte & 0x80 ? value : 0;
	reader->shift = byte & 0x80 ? reader->shift + 7 : 0;
	if (byte & 0x80)
		return reader->shift < 64 ? FL_PROTOBUF_NOTHING : FL_PROTOBUF_MALFORMED;
	if (reader->state == AT_TAG)
		return take_tag(reader, value);
	if (reader->state == AT_LENGTH)
		return begin_run(reader, value, reader->field == reader->payload_field);
	if (reader->field < FL_PROTOBUF_FIELDS)
		reader->numbers[reader->field] = value;
	reader->state = AT_TAG;
	return FL_PROTOBUF_NOTHING;
}

enum fl_protobuf_event fl_protobuf_read(struct fl_protobuf_reader *reader, const uint8_t *bytes,
					size_t size, size_t *used)
{
	enum fl_protobuf_event event;

	*used = reader->run ? FL_MIN(size, reader->run) : 1;
	reader->left -= *used;
	if (reader->run) {
		event = reader->state == IN_PAYLOAD ? FL_PROTOBUF_PAYLOAD_PART :
						      FL_PROTOBUF_NOTHING;
		if ((reader->run -= *used) == 0)
			reader->state = AT_TAG;
	} else {
		event = take_varint_byte(reader, *bytes);
	}
	if (reader->left == 0 && (reader->state != AT_TAG || reader->shift || reader->group_depth))
		return FL_PROTOBUF_MALFORMED;
	return event;
}
