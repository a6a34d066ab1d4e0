/* Reads and checks the request for a call. native_rank.c then carries the call out. */
#include "serve/collective/native.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "net/call_lines.h"
#include "record/field.h"
#include "serve/collective/native_rank.h"
#include "serve/core/connection.h"

#define TIMEOUT_MARGIN 5.0 /* Lets the call's own timeout, whose message says more, fire first. */

struct request {
	struct fl_native_call call;
	struct fl_layout_hint hint;
	struct fl_buffer bytes; /* What follows the line: the layout, then any small payload. */
};

static void on_closed(void *self)
{
	struct request *request = self;

	fl_layout_free(&request->call.member.layout);
	fl_buffer_free(&request->bytes);
	free(request);
}

static enum fl_code on_payload(void *self, struct fl_error *err)
{
	struct request *request = self;
	struct fl_participant *member = &request->call.member;
	const size_t size = request->bytes.size - request->hint.text_size;

	FL_TRY(fl_call_take_layout(&member->call, &member->layout, &request->hint,
				   request->bytes.data, err));
	FL_TRY(fl_call_check(&member->call, err)); /* Check here, so the log names the peer. */
	if (size > 0) {
		member->payload = fl_chunk_new(size);
		memcpy(member->payload->bytes, request->bytes.data + request->hint.text_size, size);
	}
	fl_buffer_free(&request->bytes);
	fl_native_join(&request->call);
	free(request);
	return FL_OK;
}

static enum fl_code check_request(const struct request *request, struct fl_error *err)
{
	const struct fl_call *call = &request->call.member.call;
	const uint64_t size = fl_connection_payload_left(request->call.connection);
	const uint64_t payload = fl_call_payload(call);
	const struct fl_identity *identity = fl_connection_identity(request->call.connection);

	FL_TRY(fl_identity_check_group(identity, call->group, err));
	if (!call->fetch)
		FL_TRY(fl_identity_check_rank(identity, call->rank, err));
	if (size == request->hint.text_size ||
	    (size == request->hint.text_size + payload && payload <= FL_SMALL_PAYLOAD))
		return FL_OK;
	return fl_fail(err, FL_EDATA,
		       "bytes=%" PRIu64 " is neither the layout alone nor the layout and a whole "
		       "payload of up to %zu bytes",
		       size, FL_SMALL_PAYLOAD);
}

static enum fl_code begin_request(void *front, struct fl_connection *connection,
				  const struct fl_record *line, struct fl_error *err)
{
	static const struct fl_handler handler = { .payload = on_payload, .closed = on_closed };
	const struct fl_identity *identity = fl_connection_identity(connection);
	struct request *request = fl_alloc(1, sizeof(*request));
	struct fl_call *call = &request->call.member.call;

	request->call = (struct fl_native_call){ front, connection,
						 .member.kit = identity ? identity->name : NULL,
						 .takes_echoes = fl_field_yes(line, "echo"),
						 .takes_memory = fl_field_yes(line, "memory") };
	fl_connection_attach(connection, &handler, request);
	FL_TRY(fl_call_parse(call, &request->hint, line, err));
	FL_TRY(check_request(request, err));
	fl_connection_set_timeout(connection, call->timeout + TIMEOUT_MARGIN);
	fl_connection_collect(connection, &request->bytes);
	return FL_OK;
}

static enum fl_code open_front(struct fl_server *server, void **self, struct fl_error *err)
{
	struct fl_native_front *front = *self = fl_alloc(1, sizeof(*front));

	front->groups = server->groups;
	return FL_OK;
}

static void close_front(void *self)
{
	struct fl_native_front *front = self;

	fl_chunk_release(front->head);
	fl_buffer_free(&front->head_lengths);
	free(front);
}

const struct fl_service fl_native_service = {
	.kinds = fl_call_kinds, .open = open_front, .request = begin_request, .close = close_front
};
