/* A job is the XGBoost workers' sequence of collectives. The protocol neither names a job nor says
 * when it ends, so:
 *
 * - The calls with the lowest seq are active, and join the group. Later ones wait their turn.
 * - Seq 0 begins a new job, and ends the last.
 * - Any fault ends the job. Ranks that are not waiting then hear of it at their next call.
 * - After a disagreement, the active calls are held for a grace, so that ranks which are a moment
 *   late fail with them, and are not taken for the start of the next job. */
#pragma once
#include "serve/grpc/stream.h"

struct fl_grpc_job *fl_grpc_job_new(struct fl_server *server,
				    const struct fl_grpc_options *options);
void fl_grpc_job_free(struct fl_grpc_job *job);

/* Take a whole request whose rank is in range. The job later ends or fails its reply. */
void fl_grpc_job_take(struct fl_grpc_job *job, struct fl_grpc_stream *stream);
/* Take a stream back without a reply. That ends the job, with "rank N left: REASON". */
void fl_grpc_job_drop(struct fl_grpc_job *job, struct fl_grpc_stream *stream, const char *reason);
/* Fail every call that waits. */
void fl_grpc_job_end(struct fl_grpc_job *job, const struct fl_grpc_fault *why);

/* Part of a request has arrived: restart the timeouts of the ranks that wait. */
void fl_grpc_job_note_upload(struct fl_grpc_job *job, double now);
/* The ranks that last called through this channel are dead, unless they return within the grace. */
void fl_grpc_job_note_closed(struct fl_grpc_job *job, const struct fl_grpc_channel *channel);

void fl_grpc_job_put_status(const struct fl_grpc_job *job, struct fl_buffer *lines);
