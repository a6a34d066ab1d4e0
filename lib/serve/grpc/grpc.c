#include "serve/grpc/grpc.h"

#include <poll.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "serve/core/acceptor.h"
#include "serve/grpc/job.h"
#include "serve/grpc/stream_input.h"

#define FIRST_CALL_TIMEOUT 60.0 /* A gRPC library dials again by itself when it has a call. */
#define LINGER 10.0
#define SHED_AFTER 1.0
#define SPARE_CHUNK_LIFE 10.0
#define SPARE_STREAMS 100 /* Beyond one for each rank, since a proxy may carry every rank. */
#define FRAMES_PER_STREAM 16 /* Frames that may wait to be written, on average. */

static uint32_t stream_limit(const struct fl_grpc_channel *channel)
{
	return channel->front->options->size + SPARE_STREAMS;
}

static void destroy(struct fl_grpc_channel *channel)
{
	struct fl_grpc_stream *stream, *next;

	for (stream = LIST_FIRST(&channel->streams); stream; stream = next) {
		next = LIST_NEXT(stream, of_channel);
		fl_grpc_stream_free(stream, "its connection closed");
	}
	fl_grpc_job_note_closed(channel->front->job, channel);
	LIST_REMOVE(channel, all);
	fl_event_free(channel->readable);
	fl_event_free(channel->writable);
	fl_event_free(channel->read_ahead);
	fl_http2_close(&channel->http2);
	free(channel->refusal);
	free(channel);
}

static bool waits_for_disk(const struct fl_grpc_channel *channel)
{
	const struct fl_grpc_stream *stream;

	LIST_FOREACH(stream, &channel->streams, of_channel)
		if (stream->request.payload.scratch &&
		    fl_scratch_is_full(stream->request.payload.scratch))
			return true;
	return false;
}

/* The channel stays open for a while, so that the caller hears why. */
static void refuse_calls(struct fl_grpc_channel *channel, const char *why)
{
	struct fl_grpc_stream *stream;

	channel->refusal = fl_alloc(1, sizeof(*channel->refusal));
	(void)fl_grpc_fail(channel->refusal, FL_GRPC_UNAUTHENTICATED, "%s", why);
	channel->used_at = fl_monotonic();
	fl_grpc_channel_log(channel, channel->refusal);
	LIST_FOREACH(stream, &channel->streams, of_channel)
		fl_grpc_stream_abort(stream, channel->refusal);
}

static enum fl_code accept_link(struct fl_grpc_channel *channel, struct fl_error *err)
{
	const enum fl_code code = fl_link_accept(&channel->http2.link, channel->tls, err);

	if (code != FL_NO)
		return code;
	refuse_calls(channel, channel->tls ?
				      "the server takes only callers with a kit, over mutual TLS" :
				      "the caller speaks TLS, but the server has no kit");
	return FL_OK;
}

/* HTTP/2's settings go out before anything is read, since a caller is not ready without them. */
static enum fl_code start_session(struct fl_grpc_channel *channel, struct fl_error *err)
{
	struct fl_http2 *http2 = &channel->http2;
	bool is_done;

	if (!http2->link.tls)
		FL_TRY(accept_link(channel, err));
	FL_TRY(fl_link_handshake(&http2->link, &is_done, err));
	if (!is_done)
		return FL_OK;
	fl_http2_start(http2, &fl_grpc_stream_calls, stream_limit(channel));
	return fl_http2_flush(http2, err);
}

static enum fl_code flush(struct fl_grpc_channel *channel, struct fl_error *err)
{
	struct fl_http2 *http2 = &channel->http2;

	if (http2->session)
		FL_TRY(fl_http2_flush(http2, err));
	if (fl_http2_is_blocked(http2) || http2->link.tls_waits_for == POLLOUT)
		event_add(channel->writable, NULL);
	else if (http2->session && !nghttp2_session_want_read(http2->session))
		return fl_fail(err, FL_EUNREACHABLE, "the session has ended");
	return FL_OK;
}

static enum fl_code receive(struct fl_grpc_channel *channel, struct fl_error *err)
{
	struct fl_http2 *http2 = &channel->http2;
	bool moved;

	if (!http2->session)
		FL_TRY(start_session(channel, err));
	if (!http2->session)
		return flush(channel, err);
	FL_TRY(fl_http2_receive(http2, &moved, err));
	if (nghttp2_session_get_outbound_queue_size(http2->session) >
	    FRAMES_PER_STREAM * stream_limit(channel))
		return fl_fail(err, FL_EDATA, "it goes on calling, and reads no answers");
	if (fl_link_has_input(&http2->link))
		fl_event_after(channel->read_ahead, 0);
	return fl_http2_is_blocked(http2) && !http2->link.tls_waits_for ? FL_OK :
									  flush(channel, err);
}

static void close_on_failure(struct fl_grpc_channel *channel, enum fl_code code,
			     const struct fl_grpc_fault *fault)
{
	if (code == FL_OK)
		return;
	if (code != FL_EUNREACHABLE && !channel->refusal)
		fl_grpc_channel_log(channel, fault);
	destroy(channel);
}

static void on_readable(int fd, short what, void *context)
{
	struct fl_grpc_channel *channel = context;
	struct fl_grpc_fault fault;

	channel->is_paused = waits_for_disk(channel);
	if (channel->is_paused)
		event_del(channel->readable);
	else
		close_on_failure(channel, receive(channel, &fault.error), &fault);
}

static void on_writable(int fd, short what, void *context)
{
	struct fl_grpc_channel *channel = context;
	struct fl_grpc_fault fault;

	channel->wrote_at = fl_monotonic();
	if (channel->http2.link.tls_waits_for == POLLOUT)
		fl_event_soon(channel->readable);
	close_on_failure(channel, flush(channel, &fault.error), &fault);
}

static void accept_channel(void *context, int fd, const struct fl_address *address)
{
	struct fl_grpc_front *front = context;
	struct fl_grpc_channel *channel = fl_alloc(1, sizeof(*channel));
	struct event_base *loop = front->server->loop;

	channel->front = front;
	channel->http2.link.fd = fd;
	channel->tls = address->is_path ? NULL : front->tls;
	channel->used_at = fl_monotonic();
	channel->readable = fl_event_new(loop, fd, EV_READ | EV_PERSIST, on_readable, channel);
	channel->writable = fl_event_new(loop, fd, EV_WRITE, on_writable, channel);
	channel->read_ahead = fl_event_new(loop, -1, 0, on_readable, channel);
	event_add(channel->readable, NULL);
	LIST_INSERT_HEAD(&front->channels, channel, all);
}

/* A rank's channel is never idle, since closing it would be taken for the rank's death. */
static bool is_idle(const struct fl_grpc_channel *channel)
{
	return LIST_EMPTY(&channel->streams) && channel->rank_count == 0 &&
	       !fl_http2_is_blocked(&channel->http2);
}

static bool has_timed_out(struct fl_grpc_channel *channel, double now)
{
	const double timeout = channel->front->options->timeout;

	if (!fl_http2_is_blocked(&channel->http2))
		channel->wrote_at = now;
	if (!channel->has_request || channel->refusal)
		return now - channel->used_at > (channel->refusal ? LINGER : FIRST_CALL_TIMEOUT);
	if (!is_idle(channel))
		channel->used_at = now;
	return now - channel->used_at > FL_MAX(timeout, SHED_AFTER) ||
	       now - channel->wrote_at > timeout + LINGER;
}

/* GOAWAY tells a gRPC library that a call which crosses it may be made again. */
static void hang_up(struct fl_grpc_channel *channel)
{
	struct fl_error ignored;

	if (channel->http2.session && is_idle(channel) &&
	    nghttp2_session_terminate_session(channel->http2.session, NGHTTP2_NO_ERROR) == 0)
		flush(channel, &ignored);
	destroy(channel);
}

/* Close the channel that has been idle longest, if any. */
static bool shed(void *self)
{
	struct fl_grpc_front *front = self;
	struct fl_grpc_channel *channel, *idlest = NULL;

	LIST_FOREACH(channel, &front->channels, all)
		if (is_idle(channel) && (!idlest || channel->used_at < idlest->used_at))
			idlest = channel;
	if (!idlest || fl_monotonic() - idlest->used_at < SHED_AFTER)
		return false;
	hang_up(idlest);
	return true;
}

static void check(struct fl_grpc_channel *channel)
{
	struct fl_grpc_stream *stream;
	struct fl_error err;

	if (fl_grpc_channel_identity(channel) && !channel->refusal &&
	    fl_tls_recheck(channel->http2.link.tls, &err) != FL_OK)
		refuse_calls(channel, err.message);
	LIST_FOREACH(stream, &channel->streams, of_channel)
		fl_grpc_stream_check(stream, channel->front->options->timeout);
	fl_grpc_channel_resume(channel); /* The stream that paused it may have failed. */
}

static void on_second(int fd, short what, void *context)
{
	struct fl_grpc_front *front = context;
	const double now = fl_monotonic();
	struct fl_grpc_channel *channel, *next;

	if (front->tls)
		fl_tls_refresh(front->tls);
	for (channel = LIST_FIRST(&front->channels); channel; channel = next) {
		next = LIST_NEXT(channel, all);
		if (has_timed_out(channel, now))
			hang_up(channel);
		else
			check(channel);
	}
	fl_grpc_memory_trim(&front->memory, SPARE_CHUNK_LIFE);
}

static void stop_front(void *self)
{
	struct fl_grpc_front *front = self;
	struct fl_grpc_channel *channel, *next;
	struct fl_grpc_fault why;
	struct fl_error ignored;

	(void)fl_grpc_fail(&why, FL_GRPC_UNAVAILABLE, "the server has stopped");
	fl_grpc_job_end(front->job, &why);
	for (channel = LIST_FIRST(&front->channels); channel; channel = next) {
		next = LIST_NEXT(channel, all);
		flush(channel, &ignored);
		destroy(channel);
	}
}

static void close_front(void *self)
{
	struct fl_grpc_front *front = self;

	fl_grpc_job_free(front->job);
	fl_grpc_memory_trim(&front->memory, 0);
	fl_event_free(front->every_second);
	fl_tls_free(front->tls);
	free(front);
}

/* With the server's kit, the native side gives the warnings about it. */
static enum fl_code start_listening(struct fl_grpc_front *front, struct fl_error *err)
{
	const struct fl_grpc_options *options = front->options;
	const struct fl_tls_options tls = {
		.kit = options->key ? NULL : front->server->options->kit,
		.key = options->key,
		.chain = options->chain,
		.trust = options->trust,
		.server = true,
		.http2 = true,
		.observer = options->key ? front->server->options->observer : NULL
	};

	if (tls.kit || tls.key)
		FL_TRY(fl_tls_open(&front->tls, &tls, err));
	return fl_acceptor_open(front->server, options->address, front->tls != NULL, accept_channel,
				front, err);
}

static enum fl_code open_front(struct fl_server *server, void **self, struct fl_error *err)
{
	const struct fl_grpc_options *options = &server->options->grpc;

	if (!options->address)
		return FL_OK;

	struct fl_grpc_front *front = fl_alloc(1, sizeof(*front));

	front->server = server;
	front->options = options;
	front->memory.left = options->memory;
	front->job = fl_grpc_job_new(server, options);
	front->every_second = fl_event_new(server->loop, -1, EV_PERSIST, on_second, front);
	fl_event_after(front->every_second, 1);
	LIST_INIT(&front->channels);
	if (start_listening(front, err) != FL_OK) {
		close_front(front);
		return fl_failure(err);
	}
	*self = front;
	return FL_OK;
}

static void put_status(void *self, struct fl_buffer *lines)
{
	const struct fl_grpc_front *front = self;

	fl_grpc_job_put_status(front->job, lines);
}

const struct fl_service fl_grpc_service = {
	.open = open_front,
	.status = put_status,
	.shed = shed,
	.stop = stop_front,
	.close = close_front,
};
