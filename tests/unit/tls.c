#include "net/tls.h"

#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "base/random.h"
#include "keys/enrolment.h"
#include "kits.h"

#define YEAR (365.0 * FL_DAY)

struct end {
	struct fl_tls *tls;
	struct fl_tls_session *session;
	int fd;
	enum fl_tls_step step;
	struct fl_error err;
};

struct pair {
	struct end server, caller;
};

static unsigned records_per_key;

static void start_end(struct end *end, int fd, const char *kit, const char *host)
{
	const struct fl_tls_options options = { .kit = kit,
						.server = !host,
						.records_per_key = records_per_key };

	assert_ok(fl_tls_open(&end->tls, &options, &end->err), &end->err);
	end->fd = fd;
	end->session = fl_tls_start(end->tls, fd, host);
}

static void hang_up(struct end *end)
{
	fl_tls_end(end->session);
	end->session = NULL;
	fl_close(&end->fd);
}

static void close_pair(struct pair *pair)
{
	hang_up(&pair->caller);
	hang_up(&pair->server);
	fl_tls_free(pair->caller.tls);
	fl_tls_free(pair->server.tls);
}

static void shake_hands(struct pair *pair)
{
	for (int turn = 0; turn < 3; turn++) {
		pair->caller.step = fl_tls_handshake(pair->caller.session, &pair->caller.err);
		pair->server.step = fl_tls_handshake(pair->server.session, &pair->server.err);
	}
}

static void connect_pair(struct pair *pair, const char *caller_kit, const char *host)
{
	int fds[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
	start_end(&pair->server, fds[0], "hub.kit", NULL);
	start_end(&pair->caller, fds[1], caller_kit, host);
	shake_hands(pair);
}

#define STREAM_SIZE ((size_t)3 << 20)

struct stream {
	struct end *from, *to;
	char *received;
	size_t offered, put, got;
};

static void move_some(struct stream *stream, const char *sent, struct fl_random *random)
{
	const size_t more = fl_random_below(random, 200000);
	const size_t wanted = 1 + fl_random_below(random, 50000);
	struct fl_error err;
	size_t moved;

	stream->offered = FL_MIN(STREAM_SIZE, stream->offered + more);
	assert_true(fl_tls_write(stream->from->session, sent + stream->put,
				 stream->offered - stream->put, false, &moved,
				 &err) < FL_TLS_CLOSED);
	stream->put += moved;
	assert_true(fl_tls_read(stream->to->session, stream->received + stream->got,
				FL_MIN(wanted, STREAM_SIZE - stream->got), &moved,
				&err) < FL_TLS_CLOSED);
	stream->got += moved;
}

static void bytes_arrive_in_order_whatever_the_sizes(void **state)
{
	char *sent = fl_alloc(STREAM_SIZE, 1);
	struct fl_random random = fl_random_stream(1, 0);
	struct pair pair;
	struct stream up = { &pair.caller, &pair.server, fl_alloc(STREAM_SIZE, 1) };
	struct stream down = { &pair.server, &pair.caller, fl_alloc(STREAM_SIZE, 1) };

	for (size_t i = 0; i < STREAM_SIZE; i++)
		sent[i] = (char)fl_random_next(&random);
	connect_pair(&pair, "a.kit", "hub");
	assert_string_equal(fl_tls_peer(pair.server.session)->name, "a");
	assert_int_equal(fl_tls_peer(pair.server.session)->rank, 2);
	assert_int_equal(fl_tls_peer(pair.caller.session)->role, FL_ROLE_SERVER);
	while (up.got < STREAM_SIZE || down.got < STREAM_SIZE)
		move_some(fl_random_below(&random, 2) ? &up : &down, sent, &random);
	assert_memory_equal(sent, up.received, STREAM_SIZE);
	assert_memory_equal(sent, down.received, STREAM_SIZE);
	close_pair(&pair);
	free(sent);
	free(up.received);
	free(down.received);
}

static int size_of_three_records(void)
{
	struct pair pair;
	size_t moved;
	int size;

	connect_pair(&pair, "a.kit", "hub");
	for (int i = 0; i < 3; i++)
		fl_tls_write(pair.caller.session, "x", 1, false, &moved, &pair.caller.err);
	assert_int_equal(ioctl(pair.server.fd, FIONREAD, &size), 0);
	close_pair(&pair);
	return size;
}

static void keys_are_changed_in_mid_stream(void **state)
{
	const int plain = size_of_three_records(), key_update = 27;

	records_per_key = 2;
	assert_int_equal(size_of_three_records(), plain + key_update);
	bytes_arrive_in_order_whatever_the_sizes(state);
	records_per_key = 0;
}

static void bytes_taken_from_the_socket_are_pending(void **state)
{
	struct pair pair;
	char bytes[8];
	size_t moved;

	connect_pair(&pair, "a.kit", "hub");
	fl_tls_write(pair.caller.session, "abcd", 4, false, &moved, &pair.caller.err);
	fl_tls_read(pair.server.session, bytes, 2, &moved, &pair.server.err);
	assert_true(fl_tls_pending(pair.server.session));
	fl_tls_read(pair.server.session, bytes, 8, &moved, &pair.server.err);
	assert_int_equal(moved, 2);
	assert_false(fl_tls_pending(pair.server.session));
	close_pair(&pair);
}

static void sent_bytes_outlive_a_broken_write(void **state)
{
	struct pair pair;
	char bytes[8];
	size_t moved;

	connect_pair(&pair, "a.kit", "hub");
	fl_tls_write(pair.server.session, "bye", 3, false, &moved, &pair.server.err);
	hang_up(&pair.server);
	assert_int_equal(fl_tls_write(pair.caller.session, "x", 1, false, &moved, &pair.caller.err),
			 FL_TLS_CLOSED);
	fl_tls_read(pair.caller.session, bytes, 8, &moved, &pair.caller.err);
	assert_int_equal(moved, 3);
	assert_int_equal(fl_tls_read(pair.caller.session, bytes, 8, &moved, &pair.caller.err),
			 FL_TLS_CLOSED);
	close_pair(&pair);
}

/* The caller writes after the server has gone, so a broken write could hide the refusal. */
static void expect_refusal(const char *kit, const char *host, const char *words)
{
	struct pair pair;
	size_t put;

	connect_pair(&pair, kit, host);
	assert_int_equal(pair.server.step, FL_TLS_FAILED);
	hang_up(&pair.server);
	assert_int_equal(fl_tls_write(pair.caller.session, "x", 1, false, &put, &pair.caller.err),
			 FL_TLS_FAILED);
	assert_says(&pair.server.err, FL_EDENIED, words);
	assert_says(&pair.caller.err, FL_EDENIED, words);
	close_pair(&pair);
}

static void both_ends_say_why_a_kit_is_refused(void **state)
{
	struct fl_error err;

	issue("other", "stranger", FL_ROLE_SITE, YEAR);
	expect_refusal("stranger.kit", "hub", "comes from another CA");
	issue("ca", "old", FL_ROLE_SITE, 0);
	expect_refusal("old.kit", "hub", "the kit of old expired on 2");
	issue("ca", "gone", FL_ROLE_SITE, YEAR);
	assert_ok(fl_authority_revoke("ca", "gone", &err), &err);
	expect_refusal("gone.kit", "hub", "the kit of gone was revoked");
	expect_refusal("a.kit", "elsewhere", "is for hub, not for elsewhere");
	expect_refusal("a.kit", "::1", "is for hub, not for ");
}

/* fl_tls_open would not serve with a site's kit, but its holder can take the files out. */
static void a_site_cannot_pose_as_the_server(void **state)
{
	const struct fl_tls_options options = {
		.key = "a/key.pem", .chain = "a/cert.pem", .trust = "a/ca.pem", .server = true
	};
	struct pair pair;
	struct end *server = &pair.server;
	int fds[2];

	assert_ok(fl_kit_export("a.kit", "a", false, &server->err), &server->err);
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
	assert_ok(fl_tls_open(&server->tls, &options, &server->err), &server->err);
	server->session = fl_tls_start(server->tls, server->fd = fds[0], NULL);
	start_end(&pair.caller, fds[1], "a.kit", "hub");
	shake_hands(&pair);
	assert_int_equal(pair.caller.step, FL_TLS_FAILED);
	assert_says(&pair.caller.err, FL_EDENIED, "a server needs --role server");
	close_pair(&pair);
}

static void an_open_session_sees_later_revocations(void **state)
{
	struct fl_error err;
	struct pair pair;

	issue("ca", "b", FL_ROLE_SITE, YEAR);
	connect_pair(&pair, "b.kit", "hub");
	assert_ok(fl_tls_recheck(pair.server.session, &err), &err);
	assert_ok(fl_authority_revoke("ca", "b", &err), &err);
	fl_tls_refresh(pair.server.tls);
	assert_int_equal(fl_tls_recheck(pair.server.session, &err), FL_EDENIED);
	assert_says(&err, FL_EDENIED, "the kit of b was revoked");
	close_pair(&pair);
}

static int issue_kits(void **state)
{
	if (enter_kits_folder(state))
		return 1;
	issue("ca", "hub", FL_ROLE_SERVER, YEAR);
	issue("ca", "a", FL_ROLE_SITE, YEAR);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bytes_arrive_in_order_whatever_the_sizes),
		cmocka_unit_test(keys_are_changed_in_mid_stream),
		cmocka_unit_test(bytes_taken_from_the_socket_are_pending),
		cmocka_unit_test(sent_bytes_outlive_a_broken_write),
		cmocka_unit_test(both_ends_say_why_a_kit_is_refused),
		cmocka_unit_test(a_site_cannot_pose_as_the_server),
		cmocka_unit_test(an_open_session_sees_later_revocations),
	};

	return cmocka_run_group_tests(tests, issue_kits, remove_kits_folder);
}
