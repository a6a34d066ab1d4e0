#include "net/grpc.h"
#include "base/text.h"

#include "base/memory.h"
#include "base/random.h"
#include "unit.h"

#define PAYLOAD_FIELD 3

struct reading {
	struct fl_grpc_reader reader; /* Comes first, so that the callbacks can cast it back. */
	struct fl_buffer payload;
	size_t declared;
	bool is_whole;
};

static bool begin_payload(struct fl_grpc_reader *reader, size_t size, struct fl_grpc_fault *fault)
{
	struct reading *reading = (struct reading *)reader;

	fl_buffer_resize(&reading->payload, 0);
	reading->declared = size;
	return true;
}

static bool add_to_payload(struct fl_grpc_reader *reader, const void *bytes, size_t size,
			   struct fl_grpc_fault *fault)
{
	struct reading *reading = (struct reading *)reader;

	fl_buffer_add(&reading->payload, bytes, size);
	assert_true(reading->payload.size <= reading->declared);
	return true;
}

static struct reading read_body(const struct fl_buffer *body, size_t part)
{
	struct reading reading = { .reader = { .message.payload_field = PAYLOAD_FIELD,
					       .payload_begins = begin_payload,
					       .payload_part = add_to_payload },
				   .is_whole = true };
	struct fl_grpc_fault fault;

	for (size_t at = 0; at < body->size && reading.is_whole; at += part)
		reading.is_whole = fl_grpc_read(&reading.reader, (const uint8_t *)body->data + at,
						FL_MIN(part, body->size - at), &fault);
	reading.is_whole = reading.is_whole && fl_grpc_read_end(&reading.reader, &fault);
	return reading;
}

/* Known and unknown fields, in any order and repeated. `wanted` gets what a reader must find. */
static struct fl_buffer random_body(struct fl_random *random, struct reading *wanted)
{
	struct fl_buffer body = { 0 };

	for (uint64_t count = fl_random_below(random, 12); count > 0; count--) {
		const unsigned field = 1 + (unsigned)fl_random_below(random, count % 4 ? 6 : 5000);
		const uint64_t number = fl_random_next(random) >> fl_random_below(random, 64) | 1;
		const size_t size = number % 300;

		if (fl_random_below(random, 2)) {
			fl_protobuf_put_number(&body, field, number);
			if (field < FL_PROTOBUF_FIELDS)
				wanted->reader.message.numbers[field] = number;
			continue;
		}
		fl_protobuf_put_bytes_head(&body, field, size);
		for (size_t i = 0; i < size; i++)
			fl_buffer_add_byte(&body, (int)fl_random_below(random, 256));
		if (field == PAYLOAD_FIELD) {
			fl_buffer_resize(&wanted->payload, 0);
			fl_buffer_add(&wanted->payload, body.data + body.size - size, size);
		}
	}
	fl_grpc_frame(&body, 0);
	return body;
}

static void expect_reading(const struct fl_buffer *body, size_t part, const struct reading *wanted)
{
	struct reading got = read_body(body, part);

	assert_int_equal(got.is_whole, wanted->is_whole);
	if (got.is_whole) {
		assert_memory_equal(got.reader.message.numbers, wanted->reader.message.numbers,
				    sizeof(got.reader.message.numbers));
		assert_int_equal(got.declared, wanted->payload.size);
		assert_int_equal(got.payload.size, wanted->payload.size);
		assert_memory_equal(fl_buffer_text(&got.payload), fl_buffer_text(&wanted->payload),
				    got.payload.size);
	}
	fl_buffer_free(&got.payload);
}

static void a_message_reads_the_same_however_it_is_split_and_never_when_cut(void **state)
{
	for (uint64_t seed = 0; seed < 2000; seed++) {
		struct fl_random random = fl_random_stream(seed, 0);
		struct reading wanted = { .is_whole = true };
		struct fl_buffer body = random_body(&random, &wanted);

		expect_reading(&body, 1, &wanted);
		expect_reading(&body, 1 + fl_random_below(&random, body.size), &wanted);
		fl_buffer_resize(&body, fl_random_below(&random, body.size));
		expect_reading(&body, 7, &(struct reading){ .is_whole = false });
		fl_buffer_free(&body);
		fl_buffer_free(&wanted.payload);
	}
}

static void damage_has_one_verdict_and_never_overruns_a_payload(void **state)
{
	unsigned refused = 0;

	for (uint64_t seed = 0; seed < 5000; seed++) {
		struct fl_random random = fl_random_stream(seed, 1);
		struct reading intact = { 0 };
		struct fl_buffer body = random_body(&random, &intact);

		body.data[fl_random_below(&random, FL_MIN(body.size, 40))] =
			(char)fl_random_next(&random);

		struct reading at_once = read_body(&body, body.size);

		refused += !at_once.is_whole;
		expect_reading(&body, 1, &at_once);
		fl_buffer_free(&body);
		fl_buffer_free(&intact.payload);
		fl_buffer_free(&at_once.payload);
	}
	assert_in_range(refused, 500, 4500);
}

static void a_status_message_survives_its_header(void **state)
{
	struct fl_buffer encoded = { 0 }, decoded = { 0 };

	fl_grpc_encode_text(&encoded, " Zürich 100% ");
	assert_string_equal(encoded.data, "%20Z%C3%BCrich 100%25%20");
	fl_buffer_add_text(&encoded, "%zz%4");
	fl_percent_decode(&decoded, encoded.data, strlen(encoded.data));
	assert_string_equal(decoded.data, " Zürich 100% %zz%4");
	fl_buffer_free(&encoded);
	fl_buffer_free(&decoded);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_message_reads_the_same_however_it_is_split_and_never_when_cut),
		cmocka_unit_test(damage_has_one_verdict_and_never_overruns_a_payload),
		cmocka_unit_test(a_status_message_survives_its_header),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
