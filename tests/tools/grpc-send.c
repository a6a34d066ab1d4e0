/* Usage: grpc-send HOST:PORT PATH FRAME_SIZE whole|slow|stall|deaf <BODY
 * Send any bytes as the body of a gRPC call, in DATA frames of that size. Prints the reply's body
 * in hexadecimal and then its status. `stall` never ends the request, and `deaf` reads nothing. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/cli.h"
#include "net/dial.h"
#include "net/grpc.h"
#include "net/http2.h"

static struct fl_buffer request;
static size_t sent, frame_size;
static bool is_slow, stalls, is_closed;

static void send_next(struct fl_http2_body *body)
{
	if (is_slow)
		fl_sleep(0.05);
	body->bytes = request.data + sent;
	body->size = FL_MIN(frame_size, request.size - sent);
	body->is_last = (sent += body->size) == request.size && !stalls;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
		     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
		     void *context)
{
	if (fl_text_is((const char *)name, "grpc-status"))
		printf("[%s]", fl_grpc_status_name(strtol((const char *)value, NULL, 10)));
	else if (fl_text_is((const char *)name, "grpc-message"))
		printf(" %s", value);
	return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *bytes,
		   size_t size, void *context)
{
	for (size_t i = 0; i < size; i++)
		printf("%02x", bytes[i]);
	return 0;
}

static int on_closed(nghttp2_session *session, int32_t stream, uint32_t code, void *context)
{
	is_closed = true;
	return 0;
}

static enum fl_code call(struct fl_http2 *http2, const char *path, bool is_deaf,
			 struct fl_error *err)
{
	const struct fl_http2_calls calls = { .header = on_header,
					      .data = on_data,
					      .stream_closed = on_closed };
	const nghttp2_nv headers[] = {
		fl_http2_header(":method", "POST"),
		fl_http2_header(":scheme", "http"),
		fl_http2_header(":authority", "localhost"),
		fl_http2_header(":path", path),
		fl_http2_header("content-type", FL_GRPC_CONTENT_TYPE),
	};
	struct fl_http2_body body = { .drained = send_next };
	const nghttp2_data_provider provider = fl_http2_provider(&body);
	bool moved;

	fl_http2_start(http2, &calls, 0);
	send_next(&body);
	nghttp2_submit_request(http2->session, NULL, headers, FL_COUNT(headers),
			       request.size ? &provider : NULL, NULL);
	while (!is_closed) {
		FL_TRY(fl_http2_flush(http2, err));
		while (is_deaf && body.size == 0 && !fl_http2_is_blocked(http2))
			pause();
		fl_link_wait(&http2->link, POLLIN | (fl_http2_is_blocked(http2) ? POLLOUT : 0),
			     fl_monotonic() + 1);
		FL_TRY(fl_http2_receive(http2, &moved, err));
	}
	return FL_OK;
}

int main(int argc, char **argv)
{
	struct fl_http2 http2 = { .link = FL_LINK_CLOSED };
	struct fl_dialer dialer = { 0 };
	struct fl_error err;

	if (argc != 5)
		fl_cli_usage("needs HOST:PORT PATH FRAME_SIZE whole|slow|stall|deaf");
	frame_size = fl_cli_count("FRAME_SIZE", argv[3], 1, SIZE_MAX);
	is_slow = fl_text_is(argv[4], "slow");
	stalls = fl_text_is(argv[4], "stall");

	const bool failed =
		fl_read_file("-", 1 << 30, &request, &err) ||
		fl_dialer_open(&dialer, &(struct fl_endpoint){ .server = argv[1] }, true, &err) ||
		fl_dial(&dialer, &http2.link, &err) ||
		call(&http2, argv[2], fl_text_is(argv[4], "deaf"), &err);

	fl_http2_close(&http2);
	fl_dialer_close(&dialer);
	fl_buffer_free(&request);
	return fl_cli_status(failed ? err.code : FL_OK, &err);
}
