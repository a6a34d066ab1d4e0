#include "serve/grpc/stream.h"

#include "base/clock.h"
#include "base/number.h"

#define REPLY_HEADERS 3

/* Send the opening headers, or the trailers if there is a `status`, or both if nothing was sent. */
static void submit(struct fl_grpc_stream *stream, const char *status, const char *message)
{
	nghttp2_session *session = stream->channel->http2.session;
	const nghttp2_data_provider provider = fl_http2_provider(&stream->body);
	const nghttp2_nv headers[] = {
		fl_http2_header(":status", !stream->is_post ? "405" :
					   !stream->is_grpc ? "415" :
							      "200"),
		fl_http2_header("content-type", FL_GRPC_CONTENT_TYPE),
		fl_http2_header("grpc-accept-encoding", "identity"),
		fl_http2_header("grpc-status", status ? status : ""),
		fl_http2_header("grpc-message", message ? message : ""),
	};
	const size_t trailers = (status != NULL) + (message != NULL);

	if (stream->has_replied)
		nghttp2_submit_trailer(session, stream->id, headers + REPLY_HEADERS, trailers);
	else
		nghttp2_submit_response(session, stream->id, headers, REPLY_HEADERS + trailers,
					status ? NULL : &provider);
	stream->has_replied = true;
	fl_grpc_channel_wake(stream->channel);
}

static void send_next(struct fl_http2_body *body)
{
	struct fl_grpc_stream *stream = FL_OWNER(body, struct fl_grpc_stream, body);

	stream->moved_at = fl_monotonic();
	fl_chunk_release(stream->sending);
	stream->sending = NULL;
	if (stream->queued > 0) {
		stream->sending = stream->queue[0];
		memmove((void *)stream->queue, (void *)(stream->queue + 1),
			--stream->queued * sizeof(struct fl_chunk *));
		body->bytes = stream->sending->bytes;
		body->size = stream->sending->size;
		fl_participant_drained(&stream->member);
	} else if (stream->trailers_pending) {
		stream->trailers_pending = false;
		submit(stream, "0", NULL);
	}
}

void fl_grpc_reply_begin(struct fl_grpc_stream *stream, uint64_t size)
{
	fl_protobuf_put_bytes_head(&stream->head, FL_REPLY_PAYLOAD, size);
	fl_grpc_frame(&stream->head, size);
	stream->body = (struct fl_http2_body){ .bytes = stream->head.data,
					       .size = stream->head.size,
					       .drained = send_next };
	submit(stream, NULL, NULL);
}

bool fl_grpc_reply_add(struct fl_grpc_stream *stream, struct fl_chunk *chunk)
{
	stream->queue[stream->queued++] = fl_chunk_hold(chunk);
	if (stream->body.size == 0) {
		send_next(&stream->body);
		nghttp2_session_resume_data(stream->channel->http2.session, stream->id);
		fl_grpc_channel_wake(stream->channel);
	}
	return stream->queued < FL_GRPC_QUEUE;
}

static void finish(struct fl_grpc_stream *stream)
{
	stream->phase = FL_GRPC_FINISHED;
	stream->moved_at = fl_monotonic();
	fl_grpc_payload_free(&stream->request.payload);
}

void fl_grpc_reply_end(struct fl_grpc_stream *stream)
{
	finish(stream);
	stream->trailers_pending = true;
	if (stream->body.size == 0)
		send_next(&stream->body);
}

/* Trailers need no window, so they reach even a caller that has stopped taking data. */
void fl_grpc_reply_fail(struct fl_grpc_stream *stream, const struct fl_grpc_fault *why)
{
	struct fl_buffer message = { 0 };
	char status[FL_NUMBER_SIZE];

	finish(stream);
	stream->body.size = 0;
	fl_grpc_encode_text(&message, why->error.message);
	submit(stream, fl_print_u64(status, why->status), fl_buffer_text(&message));
	fl_buffer_free(&message);
}
