#include "serve/grpc/job.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "serve/grpc/job_group.h"

#define GRACE 5.0
/* A live gRPC library hangs up after 30 minutes without a call, and dials again for the next. */
#define IDLE_HANG_UP (29 * 60.0)

static void set_channel(struct rank *rank, struct fl_grpc_channel *channel)
{
	if (rank->channel)
		rank->channel->rank_count--;
	if ((rank->channel = channel))
		channel->rank_count++;
}

static void fail_call(struct fl_grpc_job *job, struct fl_grpc_stream *stream,
		      const struct fl_grpc_fault *why)
{
	fl_grpc_job_withdraw(job, stream);
	job->ranks[stream->request.rank].missed_end = false;
	fl_grpc_reply_fail(stream, why);
}

void fl_grpc_job_end(struct fl_grpc_job *job, const struct fl_grpc_fault *why)
{
	job->last_end = job->is_failing ? job->fault : *why;
	for (struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++) {
		rank->missed_end |= job->next > 0;
		set_channel(rank, NULL);
		rank->has_left = false;
		if (rank->active)
			fail_call(job, rank->active, &job->last_end);
	}
	while (!TAILQ_EMPTY(&job->early))
		fail_call(job, TAILQ_FIRST(&job->early), &job->last_end);
	job->next = job->left = 0;
	job->is_failing = false;
	event_del(job->grace_timer);
}

static void report_lost_rank(struct fl_grpc_job *job, int32_t rank, const char *reason)
{
	struct fl_grpc_fault why;

	(void)fl_grpc_fail(&why, FL_GRPC_ABORTED, "rank %" PRId32 " left: %s", rank, reason);
	fl_grpc_job_report_fault(job, &why);
}

void fl_grpc_job_drop(struct fl_grpc_job *job, struct fl_grpc_stream *stream, const char *reason)
{
	report_lost_rank(job, stream->request.rank, reason);
	fl_grpc_job_withdraw(job, stream);
	fl_grpc_job_end(job, &job->fault);
}

static void on_grace_over(int fd, short what, void *context)
{
	struct fl_grpc_job *job = context;

	for (uint32_t rank = 0; job->active > 0 && rank < job->size; rank++)
		if (job->ranks[rank].has_left)
			report_lost_rank(job, (int32_t)rank, "its connection closed");
	if (job->is_failing)
		fl_grpc_job_end(job, &job->fault);
}

static void start_grace(struct fl_grpc_job *job)
{
	if (!evtimer_pending(job->grace_timer, NULL))
		fl_event_after(job->grace_timer, job->grace);
}

static void activate(struct fl_grpc_job *job, struct fl_grpc_stream *stream)
{
	const struct fl_grpc_request *request = &stream->request;
	struct fl_grpc_fault fault;

	job->ranks[request->rank].active = stream;
	job->active++;
	job->seq = request->seq;
	job->grace = FL_MIN(GRACE, request->timeout / 2); /* Report faults before timeouts. */
	if (!job->first)
		job->first = stream;
	if (!job->is_failing && (!fl_grpc_request_check(request, job->size, &fault) ||
				 !fl_grpc_request_agrees(request, &job->first->request, &fault))) {
		fl_grpc_job_report_fault(job, &fault);
		for (struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++)
			if (rank->active)
				fl_grpc_leave_group(rank->active);
	}
	if (job->is_failing || job->left > 0)
		start_grace(job);
	else
		event_del(job->grace_timer);
	if (!job->is_failing)
		fl_grpc_join_group(job, stream);
	else if (job->active == job->size)
		fl_grpc_job_end(job, &job->fault);
}

/* A call with a lower seq has come, so the active calls go back to the queue. */
static void defer_active(struct fl_grpc_job *job)
{
	for (struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++) {
		struct fl_grpc_stream *stream = rank->active;

		if (stream) {
			fl_grpc_job_withdraw(job, stream);
			TAILQ_INSERT_TAIL(&job->early, stream, early);
		}
	}
}

/* A retry takes the place of the call that it repeats. */
static bool replace_retried_call(struct fl_grpc_job *job, const struct fl_grpc_request *request,
				 struct fl_grpc_fault *fault)
{
	struct fl_grpc_stream *holder = job->ranks[request->rank].active;

	if (!holder)
		return true;
	if (!fl_grpc_request_repeats(request, &holder->request))
		return fl_grpc_fail(
			fault, FL_GRPC_ALREADY_EXISTS,
			"rank %" PRId32
			" has called already, with other data; do two workers have that rank?",
			request->rank);
	(void)fl_grpc_fail(fault, FL_GRPC_ABORTED,
			   "seq %" PRIu64 ": another caller has taken rank %" PRId32, request->seq,
			   request->rank);
	fl_grpc_channel_log(holder->channel, fault);
	fail_call(job, holder, fault);
	return true;
}

static bool check_number(const struct fl_grpc_job *job, const struct fl_grpc_request *request,
			 struct fl_grpc_fault *fault)
{
	return request->seq >= job->next ||
	       fl_grpc_fail(fault, FL_GRPC_FAILED_PRECONDITION,
			    "rank %" PRId32 " is behind: the job is at seq %" PRIu64
			    ", and a new one starts at 0",
			    request->rank, job->next);
}

/* Queue the call if it is early; otherwise activate it, or refuse it. */
static void place(struct fl_grpc_job *job, struct fl_grpc_stream *stream)
{
	const struct fl_grpc_request *request = &stream->request;
	struct fl_grpc_fault fault;

	if (job->active > 0 && request->seq > job->seq) {
		TAILQ_INSERT_TAIL(&job->early, stream, early);
		return;
	}
	if (job->active > 0 && request->seq < job->seq && request->seq >= job->next)
		defer_active(job);
	if (check_number(job, request, &fault) && replace_retried_call(job, request, &fault)) {
		activate(job, stream);
		return;
	}
	fl_error_prefix(&fault.error, "seq %" PRIu64, request->seq);
	fl_grpc_channel_log(stream->channel, &fault);
	fl_grpc_reply_fail(stream, &fault);
}

static struct fl_grpc_stream *earliest(const struct fl_grpc_job *job)
{
	struct fl_grpc_stream *stream, *found = NULL;

	TAILQ_FOREACH(stream, &job->early, early)
		if (!found || stream->request.seq < found->request.seq)
			found = stream;
	return found;
}

static void on_resume(int fd, short what, void *context)
{
	struct fl_grpc_job *job = context;
	struct fl_grpc_stream *stream;

	while ((stream = earliest(job)) && (job->active == 0 || stream->request.seq <= job->seq)) {
		TAILQ_REMOVE(&job->early, stream, early);
		place(job, stream);
	}
}

static void start_over(struct fl_grpc_job *job, int32_t rank)
{
	struct fl_grpc_fault why;

	(void)fl_grpc_fail(&why, FL_GRPC_ABORTED, "rank %" PRId32 " has started over at seq 0",
			   rank);
	if (job->active > 0)
		fl_grpc_job_report_fault(job, &why);
	fl_grpc_job_end(job, &why);
}

void fl_grpc_job_take(struct fl_grpc_job *job, struct fl_grpc_stream *stream)
{
	const struct fl_grpc_request *request = &stream->request;
	struct rank *rank = &job->ranks[request->rank];

	if (request->seq == 0 && job->next > 0)
		start_over(job, request->rank);

	const bool is_of_last_job = rank->missed_end && request->seq > 0 &&
				    !(job->active > 0 && job->seq == request->seq);

	job->left -= rank->has_left;
	rank->has_left = rank->missed_end = false;
	if (is_of_last_job) {
		fl_grpc_reply_fail(stream, &job->last_end);
		return;
	}
	stream->phase = FL_GRPC_IN_JOB;
	place(job, stream);
	if (stream->phase == FL_GRPC_IN_JOB)
		set_channel(rank, request->is_only_call ? NULL : stream->channel);
}

void fl_grpc_job_note_upload(struct fl_grpc_job *job, double now)
{
	if (now - job->uploaded_at < job->grace / 4 || job->next > job->seq)
		return;
	job->uploaded_at = now;
	for (struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++)
		if (rank->active)
			fl_participant_restart_wait(&rank->active->member);
}

void fl_grpc_job_note_closed(struct fl_grpc_job *job, const struct fl_grpc_channel *channel)
{
	const bool was_idle = fl_monotonic() - job->answered_at > IDLE_HANG_UP;

	for (struct rank *rank = job->ranks; channel->rank_count > 0; rank++) {
		if (rank->channel != channel)
			continue;
		set_channel(rank, NULL);
		rank->has_left = !was_idle;
		job->left += rank->has_left;
	}
	if (job->left > 0 && job->active > 0)
		start_grace(job);
}

void fl_grpc_job_put_status(const struct fl_grpc_job *job, struct fl_buffer *lines)
{
	fl_put(lines, "kind", "grpc");
	fl_put_u64(lines, "size", job->size);
	fl_put_u64(lines, "seq", job->active > 0 ? job->seq : job->next);
	fl_put_end(lines);
}

struct fl_grpc_job *fl_grpc_job_new(struct fl_server *server, const struct fl_grpc_options *options)
{
	struct fl_grpc_job *job = fl_alloc(1, sizeof(*job));

	job->server = server;
	job->size = options->size;
	job->ranks = fl_alloc(job->size, sizeof(*job->ranks));
	job->grace_timer = fl_event_new(server->loop, -1, 0, on_grace_over, job);
	job->resume = fl_event_new(server->loop, -1, 0, on_resume, job);
	TAILQ_INIT(&job->early);
	return job;
}

void fl_grpc_job_free(struct fl_grpc_job *job)
{
	fl_event_free(job->grace_timer);
	fl_event_free(job->resume);
	free(job->ranks);
	free(job);
}
