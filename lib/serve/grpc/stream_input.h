/* Reads each stream's request and hands it to the job; ends streams that break or stall. */
#pragma once
#include "serve/grpc/stream.h"

/* nghttp2's callbacks. They make and free the streams. */
extern const struct fl_http2_calls fl_grpc_stream_calls;
/* If the stream is in the job, the job fails for that `reason`. */
void fl_grpc_stream_free(struct fl_grpc_stream *stream, const char *reason);
/* End the stream if it is outside the job and has not moved for `timeout` seconds. */
void fl_grpc_stream_check(struct fl_grpc_stream *stream, double timeout);
/* Fail the stream in any phase. If it is in the job, the job fails too. */
void fl_grpc_stream_abort(struct fl_grpc_stream *stream, const struct fl_grpc_fault *why);
