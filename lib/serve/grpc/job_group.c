#include "serve/grpc/job_group.h"

#include <inttypes.h>

#include "base/clock.h"
#include "serve/collective/groups.h"

static struct fl_grpc_stream *stream_of(const struct fl_participant *member)
{
	return FL_OWNER(member, struct fl_grpc_stream, member);
}

static struct fl_grpc_job *job_of(const struct fl_participant *member)
{
	return stream_of(member)->channel->front->job;
}

static void stop_reading(struct fl_grpc_stream *stream)
{
	if (stream->request.payload.scratch)
		fl_scratch_read(stream->request.payload.scratch, (struct fl_scratch_read){ 0 });
}

void fl_grpc_leave_group(struct fl_grpc_stream *stream)
{
	stop_reading(stream);
	fl_participant_leave(&stream->member);
	fl_layout_free(&stream->member.layout);
}

void fl_grpc_job_withdraw(struct fl_grpc_job *job, struct fl_grpc_stream *stream)
{
	if (job->ranks[stream->request.rank].active != stream) {
		TAILQ_REMOVE(&job->early, stream, early);
		return;
	}
	fl_grpc_leave_group(stream);
	job->ranks[stream->request.rank].active = NULL;
	job->active--;
	if (job->first == stream)
		job->first = NULL;
}

/* The first fault stands, unless it lacks a cause. Returns whether `why` became the fault. */
static bool set_fault(struct fl_grpc_job *job, const struct fl_grpc_fault *why)
{
	if (job->is_failing && !job->lacks_cause)
		return false;
	job->is_failing = true;
	job->lacks_cause = false;
	job->fault = *why;
	fl_error_prefix(&job->fault.error, "seq %" PRIu64, job->seq);
	return true;
}

void fl_grpc_job_report_fault(struct fl_grpc_job *job, const struct fl_grpc_fault *why)
{
	if (!set_fault(job, why))
		return;

	struct fl_buffer *line = fl_server_log_begin(job->server, "failed");

	fl_put(line, "group", FL_GRPC_GROUP);
	fl_put(line, "status", fl_grpc_status_name(job->fault.status));
	fl_put(line, "message", job->fault.error.message);
	fl_server_log_end(job->server);
}

/* A front end's callback must not call the groups, so the job ends after it has returned. */
static void end_soon(struct fl_grpc_job *job, const struct fl_grpc_fault *why)
{
	fl_grpc_job_report_fault(job, why);
	fl_event_soon(job->grace_timer);
}

static void on_fail(struct fl_participant *member, const struct fl_error *why)
{
	static const char place[] = "group " FL_GRPC_GROUP ": ";
	struct fl_grpc_fault fault;

	fl_error_set(&fault.error, why->code, "%s",
		     why->message + (fl_text_starts(why->message, place) ? strlen(place) : 0));
	fl_grpc_adopt_error(&fault);
	stop_reading(stream_of(member));
	set_fault(job_of(member), &fault); /* The group has logged it. */
	end_soon(job_of(member), &fault);
}

static void on_begin(struct fl_participant *member, const struct fl_head *head, bool send)
{
	struct fl_grpc_job *job = job_of(member);
	struct fl_grpc_fault fault;

	job->next = job->seq + 1;
	if (head->length > FL_GRPC_PAYLOAD_MAX) {
		(void)fl_grpc_fail(&fault, FL_GRPC_RESOURCE_EXHAUSTED,
				   "the result has %" PRIu64 " bytes, and the limit is %d",
				   head->length, FL_GRPC_PAYLOAD_MAX);
		end_soon(job, &fault);
	}
	if (!job->is_failing)
		fl_grpc_reply_begin(stream_of(member), head->length);
}

static void on_read(void *member, const struct fl_error *failure)
{
	if (!failure) {
		fl_participant_filled(member);
		return;
	}

	struct fl_grpc_fault fault;

	(void)fl_grpc_fail(&fault, FL_GRPC_RESOURCE_EXHAUSTED, "rank %" PRId32 ": %s",
			   stream_of(member)->request.rank, failure->message);
	end_soon(job_of(member), &fault);
}

/* Only a payload in a file is asked for. */
static void on_want(struct fl_participant *member, void *bytes, size_t size)
{
	struct fl_grpc_stream *stream = stream_of(member);
	const struct fl_grpc_payload *payload = &stream->request.payload;
	const uint64_t offset = payload->offset + stream->payload_taken;

	stream->payload_taken += size;
	fl_scratch_read(payload->scratch,
			(struct fl_scratch_read){ bytes, size, offset, on_read, member });
}

static bool on_result(struct fl_participant *member, struct fl_chunk *chunk)
{
	return job_of(member)->is_failing || fl_grpc_reply_add(stream_of(member), chunk);
}

/* A gRPC reply cannot start over, so the job fails. Its true cause is known or follows soon. */
static void on_halt(struct fl_participant *member)
{
	struct fl_grpc_job *job = job_of(member);
	struct fl_grpc_fault fault;

	stop_reading(stream_of(member));
	(void)fl_grpc_fail(&fault, FL_GRPC_ABORTED, "a rank left in mid-transfer");
	job->lacks_cause = set_fault(job, &fault);
	fl_event_soon(job->grace_timer);
}

static void on_commit(struct fl_participant *member, const struct fl_receipt *receipt)
{
	struct fl_grpc_job *job = job_of(member);

	if (job->is_failing)
		return;
	fl_grpc_job_withdraw(job, stream_of(member));
	fl_grpc_reply_end(stream_of(member));
	job->answered_at = fl_monotonic();
	if (!TAILQ_EMPTY(&job->early))
		fl_event_soon(job->resume);
}

static double moved_at(const struct fl_participant *member)
{
	return stream_of(member)->moved_at;
}

static void keep_alive(struct fl_participant *member)
{
	struct fl_grpc_channel *channel = stream_of(member)->channel;

	nghttp2_submit_ping(channel->http2.session, NGHTTP2_FLAG_NONE, NULL);
	fl_grpc_channel_wake(channel);
}

static const struct fl_front_end front_end = {
	.begin = on_begin,
	.want = on_want,
	.result = on_result,
	.halt = on_halt,
	.commit = on_commit,
	.fail = on_fail,
	.moved_at = moved_at,
	.keep_alive = keep_alive,
	.has_own_groups = true,
};

void fl_grpc_join_group(struct fl_grpc_job *job, struct fl_grpc_stream *stream)
{
	struct fl_error err;

	stream->member = (struct fl_participant){ .front_end = &front_end };
	if (fl_grpc_request_to_member(&stream->request, job->size, &stream->member, &err) == FL_OK)
		fl_groups_join(job->server->groups, &stream->member);
	else
		on_fail(&stream->member, &err);
}
