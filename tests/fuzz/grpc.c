/* The body of a gRPC call, and the protobuf message in it. However the bytes are split, they have
 * one meaning. */
#include "net/grpc.h"
#include "base/text.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/owner.h"
#include "harness.h"
#include "net/federated.h"

struct reading {
	struct fl_grpc_reader reader;
	struct fl_buffer payload;
	size_t declared;
};

static bool begin_payload(struct fl_grpc_reader *reader, size_t size, struct fl_grpc_fault *fault)
{
	struct reading *reading = FL_OWNER(reader, struct reading, reader);

	expect(size <= FL_GRPC_MESSAGE_MAX);
	fl_buffer_resize(&reading->payload, 0);
	reading->declared = size;
	return true;
}

static bool add_to_payload(struct fl_grpc_reader *reader, const void *bytes, size_t size,
			   struct fl_grpc_fault *fault)
{
	struct reading *reading = FL_OWNER(reader, struct reading, reader);

	fl_buffer_add(&reading->payload, bytes, size);
	expect(reading->payload.size <= reading->declared);
	return true;
}

/* The payload and then the numbers, or nothing if the body is refused. */
static struct fl_buffer meaning_of(const uint8_t *body, size_t size, size_t part)
{
	struct reading reading = { .reader = { .message.payload_field = FL_REQUEST_PAYLOAD,
					       .payload_begins = begin_payload,
					       .payload_part = add_to_payload } };
	const uint64_t *numbers = reading.reader.message.numbers;
	struct fl_grpc_fault fault;
	bool is_whole = true;

	for (size_t at = 0; at < size && is_whole; at += part)
		is_whole =
			fl_grpc_read(&reading.reader, body + at, FL_MIN(part, size - at), &fault);
	if (!is_whole || !fl_grpc_read_end(&reading.reader, &fault)) {
		expect(fault.status != FL_GRPC_OK && *fault.error.message);
		fl_buffer_free(&reading.payload);
		return reading.payload;
	}

	const struct fl_federated_type *type =
		fl_federated_type((int32_t)numbers[FL_REQUEST_TYPE], size % 2);
	const char *rule = fl_federated_operation((int32_t)numbers[FL_REQUEST_OPERATION]);

	expect(reading.payload.size == reading.declared);
	fl_buffer_add(&reading.payload, numbers, FL_PROTOBUF_FIELDS * sizeof(*numbers));
	fl_buffer_printf(&reading.payload, "%s %s", type ? type->name : "", rule ? rule : "");
	return reading.payload;
}

static void check_body(const uint8_t *body, size_t size)
{
	struct fl_buffer at_once = meaning_of(body, size, size);
	struct fl_buffer in_parts = meaning_of(body, size, 1 + size % 3);

	expect_same(&in_parts, &at_once);
	fl_buffer_free(&at_once);
	fl_buffer_free(&in_parts);
}

static void check_status_text(const char *header)
{
	struct fl_buffer decoded = { 0 }, encoded = { 0 }, again = { 0 };

	fl_percent_decode(&decoded, header, strlen(header));
	fl_grpc_encode_text(&encoded, fl_buffer_text(&decoded));
	fl_percent_decode(&again, fl_buffer_text(&encoded), strlen(fl_buffer_text(&encoded)));
	expect(strcmp(fl_buffer_text(&again), fl_buffer_text(&decoded)) == 0);
	fl_buffer_free(&decoded);
	fl_buffer_free(&encoded);
	fl_buffer_free(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fl_buffer framed = { 0 };

	check_body(data, size);
	fl_buffer_add(&framed, data, size);
	check_status_text(framed.data);
	fl_grpc_frame(&framed, 0);
	check_body((const uint8_t *)framed.data, framed.size);
	fl_buffer_free(&framed);
	return 0;
}
