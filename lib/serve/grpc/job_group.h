/* The inside of a job, for grpc_job.c and grpc_member.c alone. */
#pragma once
#include "serve/grpc/stream.h"

struct rank {
	struct fl_grpc_stream *active;
	struct fl_grpc_channel *channel; /* Of its last call, if that was to stay open. */
	bool has_left; /* That channel has closed. */
	bool missed_end; /* Of the last job's end. */
};

struct fl_grpc_job {
	struct fl_server *server;
	uint32_t size;
	double grace;
	struct rank *ranks;
	uint32_t active, left;
	uint64_t seq; /* Of those seated. */
	uint64_t next; /* Numbers below it are done, or being answered. */
	struct fl_grpc_stream *first; /* Of those seated. */
	TAILQ_HEAD(, fl_grpc_stream) early;
	double uploaded_at, answered_at;

	bool is_failing; /* It ends with `verdict` when all are seated, or the grace is over. */
	bool lacks_cause; /* The verdict gives way to one that says more. */
	struct fl_grpc_fault fault, last_end;
	struct event *grace_timer, *resume;
};

/* Take a stream out of its seat, or out of the queue. */
void fl_grpc_job_withdraw(struct fl_grpc_job *job, struct fl_grpc_stream *stream);
/* Make the job fail with `why`, and log that, unless it has a fault already. */
void fl_grpc_job_report_fault(struct fl_grpc_job *job, const struct fl_grpc_fault *why);

void fl_grpc_join_group(struct fl_grpc_job *job, struct fl_grpc_stream *stream);
void fl_grpc_leave_group(struct fl_grpc_stream *stream);
