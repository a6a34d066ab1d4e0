/* Addresses, the framing of links, calls as lines, and a caller's checks of a server's answers. */
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/random.h"
#include "collective/exchange.h"
#include "net/address.h"
#include "net/call_lines.h"
#include "net/link.h"
#include "net/wire.h"
#include "unit.h"

static void addresses_parse_or_are_refused(void **state)
{
	static const char *const bad[] = { "",		 "fl.sock", ":80",	   "host:",
					   "host:65536", "host:-1", "::1:80",	   "[::1]",
					   "[]:80",	 "a b:1",   "ftp://host:1" };
	struct fl_address address;
	struct fl_error err;

	assert_ok(fl_address_parse(&address, "[::1]:0", &err), &err);
	assert_string_equal(address.host, "::1");
	fl_address_set_port(&address, 65535);
	assert_string_equal(address.text, "[::1]:65535");
	assert_ok(fl_address_parse(&address, "run/a:1", &err), &err);
	assert_true(address.is_path);
	for (size_t i = 0; i < FL_COUNT(bad); i++)
		assert_int_equal(fl_address_parse(&address, bad[i], &err), FL_EUSAGE);
}

static enum fl_code resolve_locally(const char *text)
{
	struct fl_address address;
	struct addrinfo *found;
	struct fl_error err;

	assert_ok(fl_address_parse(&address, text, &err), &err);
	FL_TRY(fl_address_resolve(&address, false, &found, &err));
	freeaddrinfo(found);
	return FL_OK;
}

static void only_loopback_is_this_host(void **state)
{
	assert_int_equal(resolve_locally("127.9.9.9:1"), FL_OK);
	assert_int_equal(resolve_locally("[::1]:1"), FL_OK);
	assert_int_equal(resolve_locally("[::ffff:127.0.0.1]:1"), FL_OK);
	assert_int_equal(resolve_locally("0.0.0.0:1"), FL_EDENIED);
	assert_int_equal(resolve_locally("192.0.2.127:1"), FL_EDENIED);
	assert_int_equal(resolve_locally("[::ffff:192.0.2.1]:1"), FL_EDENIED);
	assert_int_equal(resolve_locally("[2001:db8::1]:1"), FL_EDENIED);
}

/* Payloads are full of newlines. Every third is left unread, and must be skipped. */
static void write_messages(struct fl_random *random, struct fl_buffer *stream,
			   struct fl_buffer *expected)
{
	for (unsigned i = 0; i < 30; i++) {
		const size_t size = fl_random_below(random, 3) ? fl_random_below(random, 3000) : 0;

		fl_put_u64(stream, "n", i);
		fl_wire_end(stream, size);
		fl_buffer_printf(expected, "%u:", i);
		for (size_t k = 0; k < size; k++) {
			fl_buffer_add_byte(stream, k + 1 == size ?
							   '\n' :
							   "\nab\0"[fl_random_below(random, 4)]);
			if (i % 3 != 0)
				fl_buffer_add_byte(expected, stream->data[stream->size - 1]);
		}
	}
}

static void read_what_is_there(struct fl_link *link, bool *skips, struct fl_buffer *seen)
{
	struct fl_record line;
	struct fl_error err;
	size_t size = 1;
	bool got = true;

	while (got || size > 0 || fl_link_has_input(link)) {
		got = false;
		size = 0;
		if (link->payload_left > 0 && !*skips) {
			assert_ok(fl_link_payload(link, fl_buffer_reserve(seen, 700), 700, &size,
						  &err),
				  &err);
			fl_buffer_resize(seen, seen->size + size);
			continue;
		}
		assert_ok(fl_link_line(link, &line, &got, &err), &err);
		if (got) {
			fl_buffer_printf(seen, "%s:", fl_record_get(&line, "n"));
			*skips = strtoul(fl_record_get(&line, "n"), NULL, 10) % 3 == 0;
		}
	}
}

static void a_stream_reads_the_same_however_it_is_cut(void **state)
{
	for (uint64_t seed = 0; seed < 40; seed++) {
		struct fl_random random = fl_random_stream(seed, 0);
		struct fl_buffer stream = { 0 }, expected = { 0 }, seen = { 0 };
		bool skips = false;
		int ends[2];

		assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);

		struct fl_link link = { .fd = ends[0] };

		write_messages(&random, &stream, &expected);
		for (size_t at = 0, size; at < stream.size; at += size) {
			size = 1 + fl_random_below(&random, seed % 2 ? 40 : 900);
			size = FL_MIN(size, stream.size - at);
			assert_int_equal(write(ends[1], stream.data + at, size), size);
			read_what_is_there(&link, &skips, &seen);
		}
		assert_int_equal(seen.size, expected.size);
		assert_memory_equal(seen.data, expected.data, seen.size);
		fl_link_close(&link);
		close(ends[1]);
		fl_buffer_free(&stream);
		fl_buffer_free(&expected);
		fl_buffer_free(&seen);
	}
}

/* `text` is a call's line, then its layout. */
static enum fl_code parse_call(char *text, struct fl_call *call, struct fl_layout *layout,
			       struct fl_error *err)
{
	const char *first = strsep(&text, "\n");
	struct fl_layout_hint hint;
	struct fl_record line;

	FL_TRY(fl_record_parse(&line, (char *)first, FL_KEYS_MAX, err));
	FL_TRY(fl_call_parse(call, &hint, &line, err));
	if (hint.text_size > (text ? strlen(text) : 0))
		return fl_fail(err, FL_EDATA, "the layout is cut short");
	FL_TRY(fl_call_take_layout(call, layout, &hint, text, err));
	return fl_call_check(call, err);
}

static void print_call(struct fl_buffer *text, const struct fl_call *call)
{
	struct fl_buffer tensors = { 0 };

	fl_put(text, "kind", fl_call_kinds[call->kind]);
	fl_call_put(text, &tensors, call);
	fl_put_end(text);
	fl_buffer_add(text, tensors.data, tensors.size);
	fl_buffer_free(&tensors);
}

static const char *const calls[] = {
	("kind=allreduce group=\"a b\" seq=18446744073709551615 timeout=0.25 rank=3 size=9 length=28 op=trimmed trim=0.1 weight=0.3 quorum=2 grace=1.5 layout=58\n"
	 "name=b2 dtype=I32 shape=[]\nname=b10 dtype=F32 shape=[2,3]\n"),
	"kind=allreduce rank=0 size=1 length=16 continues=yes op=mean dtype=BF16\n",
	"kind=broadcast rank=1 size=2 length=7 fixed=yes mute=yes folder=yes root=1\n",
	"kind=allgather group=g seq=0 fetch=yes\n",
};

/* Parse `text` and print the call into `printed`. False if it does not parse. */
static bool reprint(const char *text, struct fl_buffer *printed)
{
	struct fl_layout layout = { 0 };
	struct fl_call call;
	struct fl_error err;
	char *copy = fl_strdup(text);
	const bool is_good = parse_call(copy, &call, &layout, &err) == FL_OK;

	if (is_good)
		print_call(printed, &call);
	fl_layout_free(&layout);
	free(copy);
	return is_good;
}

static void a_call_survives_its_line(void **state)
{
	for (size_t i = 0; i < FL_COUNT(calls); i++) {
		struct fl_buffer printed = { 0 };

		assert_true(reprint(calls[i], &printed));
		assert_string_equal(printed.data, calls[i]);
		fl_buffer_free(&printed);
	}
}

static void a_mangled_call_is_refused_or_stays_itself(void **state)
{
	static const char bytes[] = "0123456789=\" \n-.e[],x";
	struct fl_random random = fl_random_stream(5, 0);
	unsigned accepted = 0;

	for (int turn = 0; turn < 20000; turn++) {
		char *text = fl_strdup(calls[fl_random_below(&random, FL_COUNT(calls))]);
		struct fl_buffer once = { 0 }, twice = { 0 };

		for (uint64_t n = 1 + fl_random_below(&random, 3); n > 0; n--)
			text[fl_random_below(&random, strlen(text))] =
				bytes[fl_random_below(&random, sizeof(bytes) - 1)];
		if (reprint(text, &once)) {
			accepted++;
			assert_true(reprint(once.data, &twice));
			assert_string_equal(once.data, twice.data);
		}
		fl_buffer_free(&once);
		fl_buffer_free(&twice);
		free(text);
	}
	assert_in_range(accepted, 500, 15000);
}

static enum fl_code take_any_head(struct fl_sink *sink, const struct fl_head *head,
				  struct fl_error *err)
{
	return FL_OK;
}

/* Make an allgather of one byte, to which the server sends `answer`. The sink holds two bytes. */
static enum fl_code call_with_answer(const char *answer, struct fl_error *err)
{
	const struct fl_call call = { .kind = FL_ALLGATHER, .size = 2, .timeout = 1, .length = 1 };
	char result[2];
	struct fl_sink sink = { .begin = take_any_head, .bytes = result };
	struct fl_exchange_cache cache = { 0 };
	struct fl_receipt receipt;
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
	assert_int_equal(write(ends[1], answer, strlen(answer)), strlen(answer));
	shutdown(ends[1], SHUT_WR);

	struct fl_link link = { .fd = ends[0] };
	struct fl_exchange exchange = { &link, &cache,	&call, &(struct fl_payload){ "b" },
					&sink, &receipt };
	const enum fl_code code = fl_exchange_run(&exchange, err);

	fl_exchange_cache_free(&cache);
	fl_link_close(&link);
	close(ends[1]);
	return code;
}

#define BEGIN "kind=begin attempt=1 send=no length=2 lengths=0,2\n"
#define COMMIT "kind=commit xxh3=a873719c24d5735c ranks=2 weight=2\n" /* Of "ab". */

static void a_wrong_answer_is_never_taken_for_a_result(void **state)
{
	static const char *const wrong[][2] = {
		{ BEGIN "kind=data bytes=2\nax" COMMIT, "fails its checksum" },
		{ BEGIN "kind=data bytes=1\na" COMMIT, "did not send" },
		{ BEGIN "kind=data bytes=3\nabc" COMMIT, "more than the result's length" },
		{ BEGIN "kind=data bytes=2\nab", "was closed" },
		{ "kind=data bytes=2\nab" COMMIT, "more than the result's length" },
		{ BEGIN "kind=echo offset=0 length=2\n", "length=2 is not" },
		{ BEGIN "kind=echo offset=2 length=0\n", "offset=2 is not" },
		{ BEGIN "kind=data bytes=2\nabkind=echo offset=0 length=1\n", "length=1 is not" },
		{ "kind=begin attempt=1 length=2 lengths=1,2\n", "does not add up" },
		{ "kind=begin attempt=1 length=2 lengths=0,1,1\n", "does not fit the call" },
		{ "kind=begin attempt=1 length=2 lengths=0,2 folder=yes\n",
		  "does not fit the call" },
	};
	struct fl_error err;

	assert_ok(call_with_answer(BEGIN "kind=data bytes=1\nxkind=news bytes=2\n\n\n" BEGIN
					 "kind=data bytes=2\nab" COMMIT,
				   &err),
		  &err);
	assert_ok(call_with_answer(BEGIN "kind=data bytes=1\nakind=echo offset=0 length=1\n" COMMIT,
				   &err),
		  &err);
	for (size_t i = 0; i < FL_COUNT(wrong); i++) {
		assert_int_not_equal(call_with_answer(wrong[i][0], &err), FL_OK);
		assert_non_null(strstr(err.message, wrong[i][1]));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(addresses_parse_or_are_refused),
		cmocka_unit_test(only_loopback_is_this_host),
		cmocka_unit_test(a_stream_reads_the_same_however_it_is_cut),
		cmocka_unit_test(a_call_survives_its_line),
		cmocka_unit_test(a_mangled_call_is_refused_or_stays_itself),
		cmocka_unit_test(a_wrong_answer_is_never_taken_for_a_result),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
