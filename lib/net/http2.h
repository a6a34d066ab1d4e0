/* An nghttp2 session on a link, for either end. Nothing waits. Messages have no "where: " prefix. A
 * broken link is FL_EUNREACHABLE, a refused kit FL_EDENIED, and what is not HTTP/2 FL_EDATA. */
#pragma once
#include <nghttp2/nghttp2.h>

#include "net/link.h"

struct fl_http2 {
	struct fl_link link;
	nghttp2_session *session; /* Its user data is this struct. */
	struct fl_buffer unsent;
	size_t sent; /* How much of `unsent` has been written. */
	bool was_paused;
	struct fl_error *err; /* Where the flush under way wants its error. */
};

/* nghttp2's callbacks. Any of them may be NULL. */
struct fl_http2_calls {
	nghttp2_on_begin_headers_callback begin_headers;
	nghttp2_on_header_callback header;
	nghttp2_on_data_chunk_recv_callback data;
	nghttp2_on_frame_recv_callback frame_received;
	nghttp2_on_frame_send_callback frame_sent;
	nghttp2_on_stream_close_callback stream_closed;
};

/* A stream's outgoing bytes, one piece at a time. Large pieces go to the socket uncopied. */
struct fl_http2_body {
	const char *bytes;
	size_t size;
	bool is_last; /* This piece ends the stream. Without it, trailers must. */
	/* Called when a piece other than the last is sent. Set the next piece at once, or set it
	 * later and call nghttp2_session_resume_data. */
	void (*drained)(struct fl_http2_body *body);
};

/* Zero *http2 and set `link` first. A server allows `streams` at a time; a caller passes 0. */
void fl_http2_start(struct fl_http2 *http2, const struct fl_http2_calls *calls, uint32_t streams);
/* Also closes the link, and runs no callbacks. Accepts a session that was not started. */
void fl_http2_close(struct fl_http2 *http2);

/* Read once and run the callbacks for what came. *moved says whether anything came. */
enum fl_code fl_http2_receive(struct fl_http2 *http2, bool *moved,
			      struct fl_error *err) FL_MUST_USE;
/* Write until all is sent or the socket is full. */
enum fl_code fl_http2_flush(struct fl_http2 *http2, struct fl_error *err) FL_MUST_USE;
/* Whether the last flush left bytes unsent. If so, flush again once the socket is writable. */
bool fl_http2_is_blocked(const struct fl_http2 *http2);

nghttp2_nv fl_http2_header(const char *name, const char *value);
nghttp2_data_provider fl_http2_provider(struct fl_http2_body *body);
