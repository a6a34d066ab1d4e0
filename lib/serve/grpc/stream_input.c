#include "serve/grpc/stream_input.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/number.h"
#include "serve/grpc/job.h"

static struct fl_grpc_stream *stream_of(struct fl_grpc_reader *reader)
{
	return FL_OWNER(reader, struct fl_grpc_stream, reader);
}

static bool begin_payload(struct fl_grpc_reader *reader, size_t size, struct fl_grpc_fault *fault)
{
	struct fl_grpc_channel *channel = stream_of(reader)->channel;
	struct fl_grpc_payload *payload = &stream_of(reader)->request.payload;

	if (fl_grpc_payload_begin(payload, size, &channel->front->memory))
		return true;

	const struct fl_identity *identity = fl_grpc_channel_identity(channel);
	struct fl_server *server = channel->front->server;
	struct fl_disk_charge *charge = fl_disk_charge_new(server, size);

	fl_disk_charge_add(charge, identity ? identity->name : NULL);
	if (fl_disk_charge_check(charge, &fault->error) != FL_OK) {
		fl_disk_charge_free(charge);
		return fl_grpc_adopt_error(fault);
	}
	fl_grpc_payload_use_file(
		payload, fl_scratch_new(server->workers, fl_grpc_channel_resume, channel), charge);
	return true;
}

static bool add_to_payload(struct fl_grpc_reader *reader, const void *bytes, size_t size,
			   struct fl_grpc_fault *fault)
{
	return fl_grpc_payload_add(&stream_of(reader)->request.payload, bytes, size,
				   &fault->error) == FL_OK ||
	       fl_grpc_adopt_error(fault);
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *http2)
{
	if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
		return 0;

	struct fl_grpc_channel *channel = FL_OWNER(http2, struct fl_grpc_channel, http2);
	struct fl_grpc_stream *stream = fl_alloc(1, sizeof(*stream));

	stream->channel = channel;
	stream->id = frame->hd.stream_id;
	stream->moved_at = fl_monotonic();
	stream->request.timeout = channel->front->options->timeout;
	stream->reader = (struct fl_grpc_reader){ .message.payload_field = FL_REQUEST_PAYLOAD,
						  .payload_begins = begin_payload,
						  .payload_part = add_to_payload };
	channel->has_request = true;
	if (!channel->refusal)
		channel->used_at = stream->moved_at;
	LIST_INSERT_HEAD(&channel->streams, stream, of_channel);
	nghttp2_session_set_stream_user_data(session, stream->id, stream);
	return 0;
}

/* NULL unless the stream still takes input. */
static struct fl_grpc_stream *reading_stream(nghttp2_session *session, int32_t id)
{
	struct fl_grpc_stream *stream = nghttp2_session_get_stream_user_data(session, id);

	return stream && stream->phase == FL_GRPC_READING ? stream : NULL;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame,
		     const uint8_t *name_bytes, size_t name_size, const uint8_t *value_bytes,
		     size_t value_size, uint8_t flags, void *http2)
{
	struct fl_grpc_stream *stream = reading_stream(session, frame->hd.stream_id);
	const char *name = (const char *)name_bytes, *value = (const char *)value_bytes;
	double timeout;

	if (!stream)
		return 0;
	if (fl_text_is(name, ":path") && !stream->path)
		stream->path = fl_strndup(value, FL_MIN(value_size, 200));
	else if (fl_text_is(name, ":method"))
		stream->is_post = fl_text_is(value, "POST");
	else if (fl_text_is(name, "content-type"))
		stream->is_grpc = fl_text_starts(value, FL_GRPC_CONTENT_TYPE);
	else if (fl_text_is(name, FL_FEDERATED_ONE_CALL))
		stream->request.is_only_call = true;
	else if (fl_text_is(name, FL_FEDERATED_SIZE))
		fl_parse_u64(value, &stream->request.size);
	else if (fl_text_is(name, FL_FEDERATED_TIMEOUT) && fl_parse_time(value, &timeout))
		stream->request.timeout = FL_MIN(stream->request.timeout, timeout);
	return 0;
}

static void refuse(struct fl_grpc_stream *stream, const struct fl_grpc_fault *why)
{
	fl_grpc_channel_log(stream->channel, why);
	fl_grpc_reply_fail(stream, why);
}

static bool check_headers(struct fl_grpc_stream *stream, struct fl_grpc_fault *fault)
{
	struct fl_grpc_request *request = &stream->request;

	if (!stream->is_post || !stream->is_grpc)
		return fl_grpc_fail(fault, FL_GRPC_INTERNAL, "the request is not a gRPC call");
	if (!fl_federated_find(stream->path, &request->method, &request->is_legacy))
		return fl_grpc_fail(fault, FL_GRPC_UNIMPLEMENTED,
				    "%s is not a method of XGBoost's Federated service",
				    stream->path ? stream->path : "an empty path");
	return fl_identity_check_group(fl_grpc_channel_identity(stream->channel), FL_GRPC_GROUP,
				       &fault->error) == FL_OK ||
	       fl_grpc_adopt_error(fault);
}

static void take_headers(struct fl_grpc_stream *stream)
{
	struct fl_grpc_fault fault;

	if (stream->channel->refusal)
		fl_grpc_reply_fail(stream, stream->channel->refusal);
	else if (!check_headers(stream, &fault))
		refuse(stream, &fault);
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes,
		   size_t size, void *http2)
{
	struct fl_grpc_stream *stream = reading_stream(session, id);
	struct fl_grpc_fault fault;

	if (!stream)
		return 0;
	stream->moved_at = fl_monotonic();
	if (!fl_grpc_read(&stream->reader, bytes, size, &fault))
		refuse(stream, &fault);
	else if (stream->reader.message.left > 0)
		fl_grpc_job_note_upload(stream->channel->front->job, stream->moved_at);
	return 0;
}

static bool complete_request(struct fl_grpc_stream *stream, struct fl_grpc_fault *fault)
{
	const uint32_t size = stream->channel->front->options->size;
	struct fl_grpc_request *request = &stream->request;

	if (!fl_grpc_read_end(&stream->reader, fault))
		return false;
	fl_grpc_request_complete(request, stream->reader.message.numbers, size);
	if ((uint32_t)request->rank >= size)
		return fl_grpc_fail(fault, FL_GRPC_INVALID_ARGUMENT,
				    "rank %d is not from 0 to %u; the server has --grpc-size %u",
				    request->rank, size - 1, size);
	return fl_identity_check_rank(fl_grpc_channel_identity(stream->channel), request->rank,
				      &fault->error) == FL_OK ||
	       fl_grpc_adopt_error(fault);
}

static int on_frame_received(nghttp2_session *session, const nghttp2_frame *frame, void *http2)
{
	struct fl_grpc_stream *stream = reading_stream(session, frame->hd.stream_id);
	struct fl_grpc_fault fault;

	if (!stream || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
		return 0;
	if (frame->hd.type == NGHTTP2_HEADERS)
		take_headers(stream);
	if (stream->phase != FL_GRPC_READING || !(frame->hd.flags & NGHTTP2_FLAG_END_STREAM))
		return 0;
	if (complete_request(stream, &fault))
		fl_grpc_job_take(stream->channel->front->job, stream);
	else
		refuse(stream, &fault);
	return 0;
}

/* If the status has gone out while the caller is still sending, tell it to stop. */
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *http2)
{
	if (frame->hd.type == NGHTTP2_HEADERS && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) &&
	    nghttp2_session_get_stream_remote_close(session, frame->hd.stream_id) == 0)
		nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id,
					  NGHTTP2_NO_ERROR);
	return 0;
}

void fl_grpc_stream_free(struct fl_grpc_stream *stream, const char *reason)
{
	if (stream->phase == FL_GRPC_IN_JOB)
		fl_grpc_job_drop(stream->channel->front->job, stream, reason);
	LIST_REMOVE(stream, of_channel);
	fl_grpc_payload_free(&stream->request.payload);
	fl_chunk_release(stream->sending);
	for (size_t i = 0; i < stream->queued; i++)
		fl_chunk_release(stream->queue[i]);
	fl_buffer_free(&stream->head);
	free(stream->path);
	free(stream);
}

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t code, void *http2)
{
	struct fl_grpc_stream *stream = nghttp2_session_get_stream_user_data(session, id);

	if (stream)
		fl_grpc_stream_free(stream, "it cancelled its call");
	return 0;
}

const struct fl_http2_calls fl_grpc_stream_calls = {
	.begin_headers = on_begin_headers,
	.header = on_header,
	.data = on_data,
	.frame_received = on_frame_received,
	.frame_sent = on_frame_sent,
	.stream_closed = on_stream_closed,
};

void fl_grpc_stream_abort(struct fl_grpc_stream *stream, const struct fl_grpc_fault *why)
{
	if (stream->phase == FL_GRPC_IN_JOB)
		fl_grpc_job_drop(stream->channel->front->job, stream, why->error.message);
	if (stream->phase != FL_GRPC_FINISHED)
		fl_grpc_reply_fail(stream, why);
}

void fl_grpc_stream_check(struct fl_grpc_stream *stream, double timeout)
{
	struct fl_grpc_fault fault;

	if (stream->phase == FL_GRPC_IN_JOB || fl_monotonic() - stream->moved_at <= timeout)
		return;
	if (stream->phase == FL_GRPC_READING) {
		(void)fl_grpc_fail(&fault, FL_GRPC_DEADLINE_EXCEEDED,
				   "waited %gs for the rest of the request", timeout);
		refuse(stream, &fault);
		return;
	}
	stream->moved_at = fl_monotonic();
	nghttp2_submit_rst_stream(stream->channel->http2.session, NGHTTP2_FLAG_NONE, stream->id,
				  NGHTTP2_CANCEL);
	fl_grpc_channel_wake(stream->channel);
}
