#include "net/http2.h"

#include "base/memory.h"

#define FRAME_HEAD_SIZE 9
#define FRAME_MAX (256 << 10)
#define READ_SIZE (128 << 10)
#define WORTH_A_WRITE (16 << 10) /* Less is buffered, so a small call is one packet. */
/* All input is taken at once, so the window is huge and only the socket holds a sender back. */
#define WINDOW (1 << 30)

static enum fl_code write_unsent(struct fl_http2 *http2, struct iovec *more, struct fl_error *err)
{
	for (size_t sent = 1; sent > 0 && (fl_http2_is_blocked(http2) || more->iov_len);) {
		const size_t own = http2->unsent.size - http2->sent;
		const struct iovec parts[] = { { http2->unsent.data + http2->sent, own }, *more };

		FL_TRY(fl_link_write(&http2->link, parts + !own, !!own + !!more->iov_len, &sent,
				     err));
		http2->sent += FL_MIN(sent, own);
		if (sent > own)
			*more = (struct iovec){ (char *)more->iov_base + (sent - own),
						more->iov_len - (sent - own) };
	}
	if (!fl_http2_is_blocked(http2))
		fl_buffer_resize(&http2->unsent, http2->sent = 0);
	return FL_OK;
}

static int send_data(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *head,
		     size_t size, nghttp2_data_source *source, void *context)
{
	struct fl_http2 *http2 = context;
	struct fl_http2_body *body = source->ptr;
	struct iovec data = { (void *)body->bytes, size };

	fl_buffer_add(&http2->unsent, head, FRAME_HEAD_SIZE);
	if (size >= WORTH_A_WRITE && write_unsent(http2, &data, http2->err) != FL_OK)
		return NGHTTP2_ERR_CALLBACK_FAILURE;
	fl_buffer_add(&http2->unsent, data.iov_base, data.iov_len);
	body->bytes += size;
	if ((body->size -= size) == 0 && !body->is_last)
		body->drained(body);
	http2->was_paused = true;
	return NGHTTP2_ERR_PAUSE;
}

static ssize_t offer_data(nghttp2_session *session, int32_t stream, uint8_t *unused, size_t room,
			  uint32_t *flags, nghttp2_data_source *source, void *context)
{
	const struct fl_http2_body *body = source->ptr;

	if (body->size == 0)
		return NGHTTP2_ERR_DEFERRED;
	*flags |= NGHTTP2_DATA_FLAG_NO_COPY;
	if (body->is_last && body->size <= room)
		*flags |= NGHTTP2_DATA_FLAG_EOF;
	return (ssize_t)FL_MIN(body->size, room);
}

/* nghttp2 lowers this to what the peer allows. Without this callback, frames stay at 16 KiB. */
static ssize_t choose_frame_size(nghttp2_session *session, uint8_t type, int32_t stream,
				 int32_t session_window, int32_t stream_window, uint32_t frame_max,
				 void *context)
{
	return FRAME_MAX;
}

void fl_http2_start(struct fl_http2 *http2, const struct fl_http2_calls *calls, uint32_t streams)
{
	const nghttp2_settings_entry settings[] = {
		{ NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, streams },
		{ NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW },
		{ NGHTTP2_SETTINGS_MAX_FRAME_SIZE, 4 << 20 },
		{ NGHTTP2_SETTINGS_ENABLE_PUSH, 0 },
	};
	nghttp2_session_callbacks *all;
	nghttp2_option *options = NULL;

	if (nghttp2_session_callbacks_new(&all) != 0 || nghttp2_option_new(&options) != 0)
		fl_out_of_memory();
	nghttp2_session_callbacks_set_on_begin_headers_callback(all, calls->begin_headers);
	nghttp2_session_callbacks_set_on_header_callback(all, calls->header);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(all, calls->data);
	nghttp2_session_callbacks_set_on_frame_recv_callback(all, calls->frame_received);
	nghttp2_session_callbacks_set_on_frame_send_callback(all, calls->frame_sent);
	nghttp2_session_callbacks_set_on_stream_close_callback(all, calls->stream_closed);
	nghttp2_session_callbacks_set_send_data_callback(all, send_data);
	nghttp2_session_callbacks_set_data_source_read_length_callback(all, choose_frame_size);
	nghttp2_option_set_no_closed_streams(options, 1);
	if ((streams ? nghttp2_session_server_new2 :
		       nghttp2_session_client_new2)(&http2->session, all, http2, options) ||
	    nghttp2_submit_settings(http2->session, NGHTTP2_FLAG_NONE, settings,
				    FL_COUNT(settings)) ||
	    nghttp2_session_set_local_window_size(http2->session, NGHTTP2_FLAG_NONE, 0, WINDOW))
		fl_out_of_memory();
	nghttp2_option_del(options);
	nghttp2_session_callbacks_del(all);
}

void fl_http2_close(struct fl_http2 *http2)
{
	nghttp2_session_del(http2->session);
	fl_link_close(&http2->link);
	fl_buffer_free(&http2->unsent);
	*http2 = (struct fl_http2){ .link = FL_LINK_CLOSED };
}

enum fl_code fl_http2_receive(struct fl_http2 *http2, bool *moved, struct fl_error *err)
{
	uint8_t bytes[READ_SIZE];
	ssize_t outcome;
	size_t got;

	*moved = false;
	FL_TRY(fl_link_read(&http2->link, bytes, sizeof(bytes), &got, err));
	*moved = got > 0;
	if ((outcome = nghttp2_session_mem_recv(http2->session, bytes, got)) < 0)
		return fl_fail(err, FL_EDATA, "not gRPC: %s", nghttp2_strerror((int)outcome));
	return FL_OK;
}

enum fl_code fl_http2_flush(struct fl_http2 *http2, struct fl_error *err)
{
	struct iovec nothing = { 0 };
	const uint8_t *bytes;
	ssize_t size;

	http2->err = err;
	do {
		if (http2->unsent.size >= WORTH_A_WRITE) {
			FL_TRY(write_unsent(http2, &nothing, err));
			if (fl_http2_is_blocked(http2))
				return FL_OK;
		}
		http2->was_paused = false;
		size = nghttp2_session_mem_send(http2->session, &bytes);
		if (size == NGHTTP2_ERR_CALLBACK_FAILURE)
			return fl_failure(err);
		if (size < 0)
			return fl_fail(err, FL_EDATA, "HTTP/2: %s", nghttp2_strerror((int)size));
		fl_buffer_add(&http2->unsent, bytes, (size_t)size);
	} while (size > 0 || http2->was_paused);
	return write_unsent(http2, &nothing, err);
}

bool fl_http2_is_blocked(const struct fl_http2 *http2)
{
	return http2->sent < http2->unsent.size;
}

nghttp2_nv fl_http2_header(const char *name, const char *value)
{
	return (nghttp2_nv){ (uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value),
			     NGHTTP2_NV_FLAG_NONE };
}

nghttp2_data_provider fl_http2_provider(struct fl_http2_body *body)
{
	return (nghttp2_data_provider){ .source.ptr = body, .read_callback = offer_data };
}
