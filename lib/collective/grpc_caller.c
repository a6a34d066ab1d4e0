#include "collective/grpc_caller.h"

#include <inttypes.h>
#include <poll.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"
#include "net/federated.h"

#define OWN_HEADERS 7
#define HEADERS_MAX 16
/* fl-serve enforces the timeout and names the missing rank, so wait this much longer for it. */
#define SERVER_MARGIN 3.0

/* The call under way, or NULL if `stream` belongs to an earlier call. */
static struct fl_grpc_unary *unary_of(void *http2, int32_t stream)
{
	struct fl_grpc_unary *unary = FL_OWNER(http2, struct fl_grpc_caller, http2)->unary;

	return unary && unary->stream == stream ? unary : NULL;
}

static bool has_failed(const struct fl_grpc_unary *unary)
{
	return unary->fault.error.code != FL_OK;
}

static bool mark_local(struct fl_grpc_unary *unary, enum fl_code code)
{
	unary->is_local_error |= code != FL_OK;
	return code == FL_OK;
}

static void send_next(struct fl_http2_body *body)
{
	struct fl_grpc_unary *unary = FL_OWNER(body, struct fl_grpc_unary, body);
	size_t size = unary->payload_size - unary->sent;

	if (unary->payload->bytes) {
		body->bytes = unary->payload->bytes;
	} else {
		char *block = fl_buffer_reserve(&unary->caller->block,
						size = FL_MIN(size, FL_BLOCK_SIZE));

		if (!mark_local(unary, fl_payload_read(unary->payload, unary->sent, block, size,
						       &unary->fault.error)))
			return;
		body->bytes = block;
	}
	body->size = size;
	body->is_last = (unary->sent += size) == unary->payload_size;
}

static bool begin_reply(struct fl_grpc_reader *reader, size_t size, struct fl_grpc_fault *fault)
{
	struct fl_grpc_unary *unary = FL_OWNER(reader, struct fl_grpc_unary, reader);

	if (unary->knows_length && size != unary->head.length)
		return fl_grpc_fail(fault, FL_GRPC_INTERNAL,
				    "the reply has %zu bytes, not %" PRIu64, size,
				    unary->head.length);
	unary->head.length = size;
	unary->received = 0;
	unary->has_begun = true;
	return mark_local(unary, unary->sink->begin(unary->sink, &unary->head, &fault->error));
}

static bool add_to_reply(struct fl_grpc_reader *reader, const void *bytes, size_t size,
			 struct fl_grpc_fault *fault)
{
	struct fl_grpc_unary *unary = FL_OWNER(reader, struct fl_grpc_unary, reader);

	unary->received += size;
	return unary->skips_result ||
	       mark_local(unary, fl_sink_write(unary->sink, unary->received - size, bytes, size,
					       &fault->error));
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
		     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
		     void *http2)
{
	struct fl_grpc_unary *unary = unary_of(http2, frame->hd.stream_id);

	if (!unary)
		return 0;
	if (fl_text_is((const char *)name, ":status"))
		fl_parse_u64((const char *)value, &unary->http_status);
	else if (fl_text_is((const char *)name, "grpc-status"))
		unary->has_status = fl_parse_u64((const char *)value, &unary->status);
	else if (fl_text_is((const char *)name, "grpc-message") && unary->message.size == 0)
		fl_percent_decode(&unary->message, (const char *)value,
				  strlen((const char *)value));
	return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *bytes,
		   size_t size, void *http2)
{
	struct fl_grpc_unary *unary = unary_of(http2, stream);

	if (unary && unary->http_status == 200 && !has_failed(unary))
		unary->is_closed |= !fl_grpc_read(&unary->reader, bytes, size, &unary->fault);
	return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *http2)
{
	struct fl_grpc_unary *unary = unary_of(http2, frame->hd.stream_id);

	if (frame->hd.type == NGHTTP2_SETTINGS)
		FL_OWNER(http2, struct fl_grpc_caller, http2)->is_ready = true;
	if (unary && frame->hd.type == NGHTTP2_HEADERS &&
	    (frame->hd.flags & NGHTTP2_FLAG_END_STREAM))
		unary->is_closed = true;
	return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t stream, uint32_t code, void *http2)
{
	struct fl_grpc_unary *unary = unary_of(http2, stream);

	if (unary)
		unary->is_closed = true;
	return 0;
}

static void disconnect(struct fl_grpc_caller *caller)
{
	fl_http2_close(&caller->http2);
	caller->is_ready = false;
}

/* After a failed write, read what the server sent: if it refused our kit, report that instead. */
static enum fl_code read_refusal(struct fl_http2 *http2, struct fl_error *err)
{
	struct fl_error received;
	enum fl_code code = FL_OK;

	for (bool moved = true; moved && code == FL_OK;)
		code = fl_http2_receive(http2, &moved, &received);
	if (code == FL_EDENIED)
		*err = received;
	return fl_failure(err);
}

/* Write, wait and read once. FL_ELATER, with no message yet, if nothing moved until `deadline`. */
static enum fl_code poll_once(struct fl_grpc_caller *caller, double deadline, struct fl_error *err)
{
	struct fl_http2 *http2 = &caller->http2;
	bool moved;

	if (fl_http2_flush(http2, err) != FL_OK)
		return read_refusal(http2, err);
	if (caller->unary && has_failed(caller->unary))
		return FL_OK;
	if (!nghttp2_session_want_read(http2->session))
		return fl_fail(err, FL_EUNREACHABLE,
			       "the server ended the HTTP/2 session, or speaks another protocol");

	const int ready = fl_link_wait(
		&http2->link, POLLIN | (fl_http2_is_blocked(http2) ? POLLOUT : 0), deadline);

	if (!ready)
		return FL_ELATER;
	return ready & POLLIN ? fl_http2_receive(http2, &moved, err) : FL_OK;
}

static enum fl_code fail_at_server(const struct fl_grpc_caller *caller, struct fl_error *err)
{
	return fl_fail_at(err, "grpc://%s", caller->dialer.address.text);
}

static bool is_connected(struct fl_grpc_caller *caller)
{
	struct fl_error ignored;
	bool moved = true;

	while (caller->is_ready && moved)
		caller->is_ready = fl_http2_receive(&caller->http2, &moved, &ignored) == FL_OK;
	return caller->is_ready && nghttp2_session_check_request_allowed(caller->http2.session);
}

enum fl_code fl_grpc_caller_connect(struct fl_grpc_caller *caller, struct fl_error *err)
{
	static const struct fl_http2_calls calls = { .header = on_header,
						     .data = on_data,
						     .frame_received = on_frame,
						     .stream_closed = on_stream_closed };
	const double wait_limit = FL_MAX(caller->dialer.connect_timeout, SERVER_MARGIN);
	enum fl_code code = FL_OK;

	if (is_connected(caller))
		return FL_OK;
	disconnect(caller);
	FL_TRY(fl_dial(&caller->dialer, &caller->http2.link, err));
	fl_http2_start(&caller->http2, &calls, 0);
	for (const double deadline = fl_monotonic() + wait_limit;
	     code == FL_OK && !caller->is_ready;)
		code = poll_once(caller, deadline, err);
	if (code == FL_OK)
		return FL_OK;
	if (code == FL_ELATER)
		fl_error_set(err, FL_EUNREACHABLE, "the server was not ready after %gs",
			     wait_limit);
	disconnect(caller);
	return fail_at_server(caller, err);
}

static enum fl_code submit(struct fl_grpc_caller *caller, struct fl_grpc_unary *unary,
			   struct fl_error *err)
{
	const struct fl_address *address = &caller->dialer.address;
	const nghttp2_data_provider provider = fl_http2_provider(&unary->body);
	nghttp2_nv headers[HEADERS_MAX] = {
		fl_http2_header(":method", "POST"),
		fl_http2_header(":scheme", caller->dialer.tls ? "https" : "http"),
		fl_http2_header(":path", unary->path),
		fl_http2_header(":authority", address->is_path ? "localhost" : address->text),
		fl_http2_header("content-type", FL_GRPC_CONTENT_TYPE),
		fl_http2_header("te", "trailers"),
		fl_http2_header("user-agent", "flpipe/" FL_VERSION),
	};
	const size_t more = FL_MIN(unary->header_count, HEADERS_MAX - OWN_HEADERS);

	memcpy(headers + OWN_HEADERS, unary->headers, more * sizeof(*headers));
	fl_grpc_frame(unary->fields, unary->payload_size);
	unary->caller = caller;
	unary->body = (struct fl_http2_body){ .bytes = unary->fields->data,
					      .size = unary->fields->size,
					      .is_last = unary->payload_size == 0,
					      .drained = send_next };
	unary->reader = (struct fl_grpc_reader){ .message.payload_field = FL_REPLY_PAYLOAD,
						 .payload_begins = begin_reply,
						 .payload_part = add_to_reply };
	unary->stream = nghttp2_submit_request(caller->http2.session, NULL, headers,
					       OWN_HEADERS + more, &provider, NULL);
	if (unary->stream < 0)
		return fl_fail(err, FL_EUNREACHABLE, "HTTP/2: %s", nghttp2_strerror(unary->stream));
	return FL_OK;
}

static enum fl_code check_reply(struct fl_grpc_unary *unary, struct fl_error *err)
{
	const enum fl_grpc_status status = FL_MIN(unary->status, UINT8_MAX);

	if (!has_failed(unary)) {
		if (unary->has_status && status != FL_GRPC_OK)
			return fl_fail(err, fl_grpc_status_code(status), "%s: %s",
				       fl_grpc_status_name(status),
				       fl_buffer_text(&unary->message));
		if (!unary->has_status)
			return fl_fail(err, FL_EUNREACHABLE,
				       "the call ended without a gRPC status");
		if (fl_grpc_read_end(&unary->reader, &unary->fault) &&
		    (unary->has_begun || begin_reply(&unary->reader, 0, &unary->fault)))
			return FL_OK;
	}
	*err = unary->fault.error;
	return fl_failure(err);
}

static enum fl_code run(struct fl_grpc_caller *caller, struct fl_grpc_unary *unary,
			struct fl_error *err)
{
	enum fl_code code = submit(caller, unary, err);

	while (code == FL_OK && !unary->is_closed && !has_failed(unary))
		code = poll_once(caller, fl_monotonic() + unary->timeout + SERVER_MARGIN, err);
	if (unary->is_closed || has_failed(unary))
		return check_reply(unary, err);
	if (code == FL_ELATER)
		fl_error_set(err, code,
			     "waited %gs for the other ranks, and the server does not say which",
			     unary->timeout);
	return fl_failure(err);
}

enum fl_code fl_grpc_caller_call(struct fl_grpc_caller *caller, struct fl_grpc_unary *unary,
				 struct fl_error *err)
{
	FL_TRY(fl_grpc_caller_connect(caller, err));
	caller->unary = unary;

	const enum fl_code code = run(caller, unary, err);

	caller->unary = NULL;
	fl_buffer_free(&unary->message);
	/* If the request was not sent in full, the session still points into `unary`. */
	if (code != FL_OK || unary->body.size > 0)
		disconnect(caller);
	return code == FL_OK || unary->is_local_error ? code : fail_at_server(caller, err);
}

enum fl_code fl_grpc_caller_open(struct fl_grpc_caller *caller, const struct fl_endpoint *endpoint,
				 struct fl_error *err)
{
	*caller = (struct fl_grpc_caller){ .http2.link = FL_LINK_CLOSED };
	return fl_dialer_open(&caller->dialer, endpoint, true, err);
}

void fl_grpc_caller_close(struct fl_grpc_caller *caller)
{
	struct fl_error ignored;

	if (caller->is_ready &&
	    nghttp2_session_terminate_session(caller->http2.session, NGHTTP2_NO_ERROR) == 0)
		caller->is_ready = fl_http2_flush(&caller->http2, &ignored) == FL_OK;
	disconnect(caller);
	fl_dialer_close(&caller->dialer);
	fl_buffer_free(&caller->block);
}
