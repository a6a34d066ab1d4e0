/* A channel is one gRPC caller's connection. The front is the state that all channels share. */
#pragma once
#include "net/grpc.h"
#include "net/http2.h"
#include "serve/core/server.h"
#include "serve/grpc/payload.h"

struct fl_grpc_front {
	struct fl_server *server;
	const struct fl_grpc_options *options;
	struct fl_tls *tls; /* NULL in plain text. */
	struct fl_grpc_job *job;
	struct fl_grpc_memory memory;
	LIST_HEAD(, fl_grpc_channel) channels;
	struct event *every_second;
};

struct fl_grpc_channel {
	struct fl_grpc_front *front;
	struct fl_http2 http2; /* Started after the handshake, so that idle sockets cost little. */
	struct event *readable, *writable;
	struct event *read_ahead; /* A timer, for input that TLS holds and the socket does not. */
	struct fl_tls *tls; /* NULL if the caller must speak plain text. */
	bool has_request, is_paused;
	struct fl_grpc_fault *refusal; /* If set, the answer to every call until it closes. */
	uint32_t rank_count; /* How many of the job's ranks last called through this channel. */
	double used_at; /* When it opened, was refused, or last had a call. */
	double wrote_at;
	LIST_HEAD(, fl_grpc_stream) streams;
	LIST_ENTRY(fl_grpc_channel) all;
};

/* Write what the session has queued, once the present callback has returned. */
void fl_grpc_channel_wake(struct fl_grpc_channel *channel);
/* Read again, if the channel had stopped for the disk. */
void fl_grpc_channel_resume(void *context);
/* NULL without TLS. */
const struct fl_identity *fl_grpc_channel_identity(const struct fl_grpc_channel *channel);
void fl_grpc_channel_log(const struct fl_grpc_channel *channel,
			 const struct fl_grpc_fault *refusal);
