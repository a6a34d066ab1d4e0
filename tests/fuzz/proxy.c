/* A proxy's URL on the first line, and its answer after that. */
#include "net/proxy.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "harness.h"

/* No URL may add a line to the request. */
static void check_request(const struct fl_proxy *proxy)
{
	size_t lines = 0;

	for (const char *at = proxy->request.data; (at = strpbrk(at, "\r\n")); at += 2, lines++)
		expect(fl_text_starts(at, "\r\n"));
	expect(lines == 4U + proxy->has_user);
}

static void check_answer(const struct fl_proxy *proxy, const uint8_t *answer, size_t size)
{
	struct fl_buffer head = { 0 };
	enum fl_code code = FL_NO;

	for (size_t i = 0; i < size && code == FL_NO; i++)
		code = fl_proxy_take_byte(proxy, &head, (char)answer[i], &error);
	if (code == FL_OK)
		expect(fl_text_starts(head.data, "HTTP/1.") && head.data[9] == '2');
	else if (code != FL_NO)
		expect(!is_accepted(code, "") && code != FL_EUSAGE);
	fl_buffer_free(&head);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint8_t *end = memchr(data, '\n', size);
	const size_t length = end ? (size_t)(end - data) : size;
	char *url = fl_strndup((const char *)data, length);
	struct fl_address server;
	struct fl_proxy proxy;

	expect_ok(fl_address_parse(&server, "hub.example.org:7070", &error));
	if (is_accepted(fl_proxy_parse(&proxy, url, &server, &error), "")) {
		check_request(&proxy);
		if (end)
			check_answer(&proxy, end + 1, size - length - 1);
	}
	fl_buffer_free(&proxy.request);
	free(url);
	return 0;
}
