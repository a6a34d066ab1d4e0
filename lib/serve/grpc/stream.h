/* A stream is one unary gRPC call. This file writes its reply; stream_input.h reads its request. */
#pragma once
#include "serve/grpc/channel.h"
#include "serve/grpc/request.h"

#define FL_GRPC_QUEUE 4 /* Chunks of a reply that may wait for the socket. */

enum fl_grpc_phase {
	FL_GRPC_READING,
	FL_GRPC_IN_JOB,
	FL_GRPC_FINISHED, /* Its status is decided, and it waits only for the socket. */
};

struct fl_grpc_stream {
	struct fl_grpc_channel *channel;
	int32_t id;
	enum fl_grpc_phase phase;
	double moved_at;
	LIST_ENTRY(fl_grpc_stream) of_channel;

	char *path;
	bool is_grpc, is_post;
	struct fl_grpc_reader reader;
	struct fl_grpc_request request;

	bool has_replied; /* Its headers are sent. */
	bool trailers_pending;
	struct fl_buffer head;
	struct fl_http2_body body;
	struct fl_chunk *sending, *queue[FL_GRPC_QUEUE];
	size_t queued;

	/* The job's own. */
	struct fl_participant member;
	size_t payload_taken;
	TAILQ_ENTRY(fl_grpc_stream) early;
};

/* The reply, for the job. None of these frees the stream or calls the job back. */
void fl_grpc_reply_begin(struct fl_grpc_stream *stream, uint64_t size);
/* After false, give no more until fl_participant_drained. */
bool fl_grpc_reply_add(struct fl_grpc_stream *stream, struct fl_chunk *chunk);
void fl_grpc_reply_end(struct fl_grpc_stream *stream);
void fl_grpc_reply_fail(struct fl_grpc_stream *stream, const struct fl_grpc_fault *why);
