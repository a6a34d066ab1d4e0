/* A job's state, and how its active calls take part in the group. For job.c alone. */
#pragma once
#include "serve/grpc/stream.h"

struct rank {
	struct fl_grpc_stream *active;
	/* The channel of its last call, or NULL if that was to close after the call. */
	struct fl_grpc_channel *channel;
	bool has_left; /* That channel has closed. */
	bool missed_end; /* It has not been told that the last job ended. */
};

struct fl_grpc_job {
	struct fl_server *server;
	uint32_t size;
	double grace;
	struct rank *ranks;
	uint32_t active, left;
	uint64_t seq; /* Of the active calls. */
	uint64_t next; /* Lower seqs are done, or being answered. */
	struct fl_grpc_stream *first; /* The first of the active calls. */
	TAILQ_HEAD(, fl_grpc_stream) early;
	double uploaded_at, answered_at;

	bool is_failing; /* It ends with `fault` once all ranks are active or the grace is over. */
	bool lacks_cause; /* A later fault, which says more, may replace `fault`. */
	struct fl_grpc_fault fault, last_end;
	struct event *grace_timer, *resume;
};

/* Remove a stream from the active calls, or from the queue of early ones. */
void fl_grpc_job_withdraw(struct fl_grpc_job *job, struct fl_grpc_stream *stream);
/* Make the job fail with `why`, and log that, unless it has a fault already. */
void fl_grpc_job_report_fault(struct fl_grpc_job *job, const struct fl_grpc_fault *why);

void fl_grpc_join_group(struct fl_grpc_job *job, struct fl_grpc_stream *stream);
void fl_grpc_leave_group(struct fl_grpc_stream *stream);
