/* A proxy's URL, the request that is made from it, and the proxy's answers. */
#include "net/proxy.h"

#include <stdlib.h>

#include "base/text.h"
#include "keys/pem.h"
#include "unit.h"

#define ROUNDS 20000

static const struct fl_address server = { .text = "[::1]:7070", .host = "::1", .port = 7070 };

/* The request must carry exactly this USER:PASSWORD. */
static void assert_login(const struct fl_proxy *proxy, const char *login, size_t size)
{
	char *encoded = fl_to_base64((const unsigned char *)login, (int)size);
	struct fl_buffer line = { 0 };

	fl_buffer_printf(&line, "\r\nProxy-Authorization: Basic %s\r\n", encoded);
	assert_non_null(strstr(proxy->request.data, line.data));
	fl_buffer_free(&line);
	free(encoded);
}

static void urls_parse_as_people_write_them(void **state)
{
	static const char *const urls[][3] = {
		{ "http://gate:3128/", "proxy gate:3128" },
		{ "gate", "proxy gate:80" },
		{ "http://@gate/", "proxy gate:80" },
		{ "HTTP://[::1]", "proxy [::1]:80" },
		{ "ann@[::1]:8080", "proxy [::1]:8080", "ann:" },
		{ "WARD\\ann:a://b@gate:1", "proxy gate:1", "WARD\\ann:a://b" },
		{ "http://ann@ward:p@s/s:#? 5%@gate:1/", "proxy gate:1", "ann@ward:p@s/s:#? 5%" },
		{ "http://ann:%40%2541%4g%4@gate:1", "proxy gate:1", "ann:@%41%4g%4" },
	};
	struct fl_proxy proxy;
	struct fl_error err;

	for (size_t i = 0; i < FL_COUNT(urls); i++) {
		assert_ok(fl_proxy_parse(&proxy, urls[i][0], &server, &err), &err);
		assert_string_equal(proxy.address.text, urls[i][1]);
		assert_true(fl_text_starts(proxy.request.data,
					   "CONNECT [::1]:7070 HTTP/1.1\r\nHost: [::1]:7070\r\n"));
		if (urls[i][2])
			assert_login(&proxy, urls[i][2], strlen(urls[i][2]));
		else
			assert_null(strstr(proxy.request.data, "Authorization"));
		fl_buffer_free(&proxy.request);
	}
}

static void any_password_arrives_whole(void **state)
{
	struct fl_random random = { 1 };
	struct fl_proxy proxy;
	struct fl_error err;

	for (int round = 0; round < ROUNDS; round++) {
		struct fl_buffer url = { 0 }, login = { 0 };

		fl_buffer_add_text(&url, "http://ann:");
		fl_buffer_add_text(&login, "ann:");
		for (int i = 0; i < round % 20; i++) {
			const int byte = (int)(fl_random_next(&random) % 256);
			const bool is_encoded = !byte || byte == '%' || fl_random_next(&random) % 2;

			fl_buffer_printf(&url, is_encoded ? "%%%02x" : "%c", byte);
			fl_buffer_add_byte(&login, byte);
		}
		fl_buffer_add_text(&url, "@gate:1");
		assert_ok(fl_proxy_parse(&proxy, url.data, &server, &err), &err);
		assert_string_equal(proxy.address.host, "gate");
		assert_login(&proxy, login.data, login.size);
		fl_buffer_free(&proxy.request);
		fl_buffer_free(&url);
		fl_buffer_free(&login);
	}
}

static void add_pieces(struct fl_buffer *text, struct fl_random *random, const char *const *pieces,
		       size_t count)
{
	for (uint64_t left = fl_random_next(random) % 6; left > 0; left--)
		fl_buffer_add_text(text, pieces[fl_random_next(random) % count]);
}

static void no_url_shows_its_password(void **state)
{
	static const char *const pieces[] = { "http://", "socks://", "gate", ":", "80", "@",
					      "/",	 "[",	     "]",    "%", "\r", "::1" };
	struct fl_random random = { 2 };
	struct fl_proxy proxy;
	struct fl_error err;
	int accepted = 0;

	for (int round = 0; round < ROUNDS; round++) {
		struct fl_buffer url = { 0 };

		add_pieces(&url, &random, pieces, FL_COUNT(pieces));
		fl_buffer_add_text(&url, "ann:s3cret");
		add_pieces(&url, &random, pieces, FL_COUNT(pieces));

		const enum fl_code code = fl_proxy_parse(&proxy, url.data, &server, &err);

		assert_true(code == FL_OK || code == FL_EUSAGE);
		assert_null(strstr(code == FL_OK ? proxy.address.text : err.message, "s3cret"));
		accepted += code == FL_OK;
		fl_buffer_free(&proxy.request);
		fl_buffer_free(&url);
	}
	assert_in_range(accepted, 100, ROUNDS - 100);
}

/* Feed the answer until there is a verdict. *rest is what was not taken. */
static enum fl_code hear(const char *answer, const char **rest, struct fl_error *err)
{
	static const struct fl_proxy proxy = { .server_port = 443, .has_user = true };
	struct fl_buffer head = { 0 };
	enum fl_code code = FL_NO;

	for (*rest = answer; code == FL_NO && **rest; ++*rest)
		code = fl_proxy_take_byte(&proxy, &head, **rest, err);
	fl_buffer_free(&head);
	return code;
}

static void answers_get_their_verdicts(void **state)
{
	static const struct {
		const char *answer;
		enum fl_code code;
		const char
			*ending; /* Of the message; after success, what is left for the server. */
	} cases[] = {
		{ "HTTP/1.0 200 Connection established\r\nVia: x\r\n\r\n\nmore", FL_OK, "\nmore" },
		{ "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204\n\nmore", FL_OK, "more" },
		{ "HTTP/1.1 2000 OK\r\n\r\n", FL_EUNREACHABLE, "not HTTP" },
		{ "SSH-2.0", FL_EUNREACHABLE, "not HTTP" },
		{ "HTTP/1.1 502 Bad Gateway\r\n\r\n", FL_EUNREACHABLE, "the server (HTTP 502)" },
		{ "HTTP/1.1 503 Unavailable\r\n\r\n", FL_EUNREACHABLE, "the server (HTTP 503)" },
		{ "HTTP/1.1 429 Slow down\r\n\r\n", FL_EUNREACHABLE, "busy (HTTP 429)" },
		{ "HTTP/1.1 403 Forbidden\r\n\r\n", FL_EDENIED, "this tunnel (HTTP 403)" },
		{ "HTTP/1.1 302 Found\r\n\r\n", FL_EDENIED, "for CONNECT (HTTP 302)" },
		{ "HTTP/1.1 407 No\r\nproxy-authenticate: NTLM\r\nServer: basic\r\n\r\n",
		  FL_EDENIED, "the only kind that flpipe has (HTTP 407)" },
		{ "HTTP/1.1 407 No\r\nProxy-Authenticate: NTLM\r\nProxy-Authenticate: BASIC\r\n\r\n",
		  FL_EDENIED, "or password (HTTP 407)" },
	};
	struct fl_error err;
	const char *rest;

	for (size_t i = 0; i < FL_COUNT(cases); i++) {
		assert_int_equal(hear(cases[i].answer, &rest, &err), cases[i].code);
		if (cases[i].code == FL_OK)
			assert_string_equal(rest, cases[i].ending);
		else
			assert_true(fl_text_ends(err.message, cases[i].ending));
	}
}

static void an_endless_header_is_cut_short(void **state)
{
	struct fl_buffer answer = { 0 };
	struct fl_error err;
	const char *rest;

	fl_buffer_add_text(&answer, "HTTP/1.1 200 OK\r\n");
	while (answer.size < (size_t)2 * FL_PROXY_ANSWER_MAX)
		fl_buffer_add_text(&answer, "Via: x\r\n");
	assert_int_equal(hear(answer.data, &rest, &err), FL_EUNREACHABLE);
	assert_int_equal(rest - answer.data, FL_PROXY_ANSWER_MAX + 1);
	fl_buffer_free(&answer);
}

static void only_success_opens_a_tunnel_and_no_answer_is_quoted(void **state)
{
	static const char *const pieces[] = { "\r\n",  "\n", " s3cret", "\nProxy-Authenticate:",
					      "Basic", "0",  " 200" };
	struct fl_random random = { 3 };
	struct fl_error err;
	const char *rest;
	int opened = 0;

	for (int round = 0; round < ROUNDS; round++) {
		struct fl_buffer answer = { 0 };
		const int status = round % 600;

		fl_buffer_printf(&answer, "HTTP/1.1 %03d", status);
		add_pieces(&answer, &random, pieces, FL_COUNT(pieces));
		fl_buffer_add_text(&answer, "\r\n\r\n");

		const enum fl_code code = hear(answer.data, &rest, &err);

		if (code == FL_OK)
			assert_in_range(status, 200, 299);
		else if (code == FL_NO)
			assert_in_range(status, 100, 199);
		else
			assert_null(strstr(err.message, "s3cret"));
		opened += code == FL_OK;
		fl_buffer_free(&answer);
	}
	assert_true(opened > 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(urls_parse_as_people_write_them),
		cmocka_unit_test(any_password_arrives_whole),
		cmocka_unit_test(no_url_shows_its_password),
		cmocka_unit_test(answers_get_their_verdicts),
		cmocka_unit_test(an_endless_header_is_cut_short),
		cmocka_unit_test(only_success_opens_a_tunnel_and_no_answer_is_quoted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
