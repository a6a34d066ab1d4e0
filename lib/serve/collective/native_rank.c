#include "serve/collective/native_rank.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "net/call_lines.h"
#include "net/rings.h"
#include "net/wire.h"
#include "serve/collective/groups.h"
#include "serve/core/connection.h"

#define SHARED_HEAD_RANKS 256
/* Segments count as the server's memory, so callers beyond this many use their sockets. */
#define SEGMENTS_MAX 16

struct caller {
	struct fl_participant member;
	struct fl_connection *connection;
	struct fl_native_front *front;
	uint64_t attempt; /* Data of other attempts are skipped. */
	uint64_t unannounced; /* Bytes of this attempt's payload that no data line has announced. */
	bool is_sending, is_in_data;
	char *wanted;
	size_t wanted_size, reading;
	bool takes_echoes, takes_memory;
	struct fl_rings rings;
	bool has_mapped; /* The caller has said that it has the segment. */
	/* Offsets in the result: how far it has been sent, and where the caller's own share is. */
	uint64_t given, own_start, own_end;
};

static struct caller *caller_of(const struct fl_participant *member)
{
	return FL_OWNER(member, struct caller, member);
}

static void destroy(struct caller *caller)
{
	caller->front->segments -= caller->rings.segment != NULL;
	fl_rings_close(&caller->rings);
	fl_layout_free(&caller->member.layout);
	fl_chunk_release(caller->member.payload);
	free(caller);
}

/* Within a data line: read what is wanted of it, or wait until something is. */
static void read_data(struct caller *caller)
{
	const uint64_t left = fl_connection_payload_left(caller->connection);

	caller->is_in_data = left > 0;
	caller->reading = FL_MIN(left, caller->wanted_size);
	if (caller->reading > 0)
		fl_connection_expect(caller->connection, caller->wanted, caller->reading);
	else if (left > 0)
		fl_connection_hold(caller->connection);
}

/* Tell the caller how much of its ring is free again. That waits while the connection is full, or
 * a caller that never reads could make these lines pile up. */
static void tell_freed(struct caller *caller)
{
	if (!fl_rings_should_tell(&caller->rings) || fl_connection_is_full(caller->connection))
		return;

	struct fl_buffer *line = fl_connection_lines(caller->connection);

	fl_put(line, "kind", "data");
	fl_rings_tell(&caller->rings, line);
	fl_put_end(line);
}

/* The bytes are copied out, so that a caller cannot change them while they are reduced. */
static void read_ring(struct caller *caller)
{
	while (caller->wanted_size > 0 && caller->rings.taken < caller->rings.announced) {
		const size_t size =
			fl_rings_take(&caller->rings, caller->wanted, caller->wanted_size);

		caller->wanted += size;
		if ((caller->wanted_size -= size) == 0)
			fl_participant_filled(&caller->member);
	}
	tell_freed(caller);
}

static void skip_ring(struct caller *caller)
{
	caller->rings.taken = caller->rings.announced;
	tell_freed(caller);
}

static void write_ring(struct caller *caller, const struct fl_chunk *chunk)
{
	for (size_t done = 0, size; (size = chunk->size - done) > 0; done += size) {
		char *bytes = fl_rings_put(&caller->rings, &size);

		memcpy(bytes, chunk->bytes + done, size);
	}
}

static bool has_room(const struct caller *caller)
{
	return !fl_connection_is_full(caller->connection) &&
	       fl_rings_room(&caller->rings) >= FL_BLOCK_SIZE;
}

static void offer_memory(struct caller *caller, uint64_t length)
{
	if (!caller->takes_memory || caller->rings.segment || length < FL_WORTH_RINGS ||
	    caller->front->segments == SEGMENTS_MAX || !fl_connection_is_local(caller->connection))
		return;

	const int fd = fl_rings_create(&caller->rings);

	if (fd < 0)
		return;
	caller->front->segments++;
	fl_buffer_add_text(fl_connection_lines(caller->connection), "kind=memory\n");
	fl_connection_pass_descriptor(caller->connection, fd);
}

static struct fl_chunk *shared_head(struct fl_native_front *front, const struct fl_head *head)
{
	const size_t size = head->size * sizeof(*head->lengths);
	struct fl_buffer fields = { 0 };

	if (front->head_lengths.size == size &&
	    memcmp(front->head_lengths.data, head->lengths, size) == 0)
		return front->head;
	fl_buffer_resize(&front->head_lengths, 0);
	fl_buffer_add(&front->head_lengths, head->lengths, size);
	fl_head_put(&fields, head);
	fl_put_end(&fields);
	fl_chunk_release(front->head);
	return front->head = fl_chunk_adopt(fields.data, fields.size);
}

static void find_own_share(struct caller *caller, const struct fl_head *head)
{
	const struct fl_call *call = &caller->member.call;

	caller->given = caller->own_start = caller->own_end = 0;
	if (!caller->takes_echoes || !head->lengths || call->rank >= head->size ||
	    head->lengths[call->rank] != call->length)
		return;
	for (uint32_t rank = 0; rank < call->rank; rank++)
		caller->own_start += head->lengths[rank];
	caller->own_end = caller->own_start + call->length;
}

static void begin(struct fl_participant *member, const struct fl_head *head, bool send)
{
	struct caller *caller = caller_of(member);
	struct fl_buffer *line = fl_connection_lines(caller->connection), tensors = { 0 };

	offer_memory(caller, head->length);
	find_own_share(caller, head);
	caller->is_sending = send;
	caller->unannounced = member->call.length;
	fl_put(line, "kind", "begin");
	fl_put_u64(line, "attempt", ++caller->attempt);
	fl_put(line, "send", send ? "yes" : "no");
	if (head->lengths && head->size >= SHARED_HEAD_RANKS) {
		fl_buffer_add_byte(line, ' ');
		fl_connection_send(caller->connection, shared_head(caller->front, head));
		return;
	}
	fl_head_put(line, head);
	if (head->layout)
		fl_layout_put(&tensors, head->layout);
	fl_wire_end(line, tensors.size);
	fl_buffer_add(line, tensors.data, tensors.size);
	fl_buffer_free(&tensors);
}

static void want(struct fl_participant *member, void *bytes, size_t size)
{
	struct caller *caller = caller_of(member);

	caller->wanted = bytes;
	caller->wanted_size = size;
	if (caller->is_in_data)
		read_data(caller);
	else
		read_ring(caller);
}

static bool result(struct fl_participant *member, struct fl_chunk *chunk)
{
	struct caller *caller = caller_of(member);
	struct fl_connection *connection = caller->connection;
	struct fl_buffer *line = fl_connection_lines(connection);
	const uint64_t start = caller->given;

	caller->given += chunk->size;
	if (start >= caller->own_start && caller->given <= caller->own_end) {
		fl_put(line, "kind", "echo");
		fl_put_u64(line, "offset", start - caller->own_start);
		fl_put_u64(line, "length", chunk->size);
		fl_put_end(line);
	} else if (caller->has_mapped && chunk->size <= fl_rings_room(&caller->rings)) {
		write_ring(caller, chunk);
		fl_put(line, "kind", "data");
		fl_put_u64(line, "shared", chunk->size);
		fl_put_end(line);
	} else {
		fl_put(line, "kind", "data");
		fl_wire_end(line, chunk->size);
		fl_connection_send(connection, chunk);
	}
	return has_room(caller);
}

static void halt(struct fl_participant *member)
{
	struct caller *caller = caller_of(member);

	caller->is_sending = caller->is_in_data = false;
	caller->wanted_size = 0;
	skip_ring(caller);
	fl_connection_next_line(caller->connection);
}

static void commit(struct fl_participant *member, const struct fl_receipt *receipt)
{
	struct caller *caller = caller_of(member);
	struct fl_buffer *line = fl_connection_lines(caller->connection);

	fl_put(line, "kind", "commit");
	fl_receipt_put(line, receipt);
	fl_put_end(line);
	fl_connection_detach(caller->connection);
	destroy(caller);
}

static void fail(struct fl_participant *member, const struct fl_error *why)
{
	struct caller *caller = caller_of(member);

	fl_connection_end(caller->connection, why);
	fl_connection_detach(caller->connection);
	destroy(caller);
}

static double moved_at(const struct fl_participant *member)
{
	return fl_connection_moved_at(caller_of(member)->connection);
}

static void keep_alive(struct fl_participant *member)
{
	fl_buffer_add_text(fl_connection_lines(caller_of(member)->connection), "kind=wait\n");
}

static const struct fl_front_end front_end = { .begin = begin,
					       .want = want,
					       .result = result,
					       .halt = halt,
					       .commit = commit,
					       .fail = fail,
					       .moved_at = moved_at,
					       .keep_alive = keep_alive };

static void on_drained(void *self)
{
	struct caller *caller = self;

	tell_freed(caller);
	if (has_room(caller))
		fl_participant_drained(&caller->member);
}

static enum fl_code on_line(void *self, const struct fl_record *line, struct fl_error *err)
{
	struct caller *caller = self;
	const uint64_t size = fl_connection_payload_left(caller->connection);
	uint64_t attempt = 0, shared;

	if (!fl_wire_is(line, "data"))
		return fl_fail(err, FL_EDATA, "only kind=data may come before a call has ended");
	FL_TRY(fl_field_count(line, "attempt", FL_REQUIRED, caller->attempt, &attempt, err));
	FL_TRY(fl_rings_hear(&caller->rings, line, &shared, err));
	if (caller->rings.segment && fl_record_get(line, "freed")) {
		caller->has_mapped = true;
		on_drained(caller);
	}
	if (attempt != caller->attempt || !caller->is_sending) {
		skip_ring(caller);
		return FL_OK;
	}
	if (size + shared > caller->unannounced)
		return fl_fail(err, FL_EDATA, "more data than length=%" PRIu64,
			       caller->member.call.length);
	caller->unannounced -= size + shared;
	read_ring(caller);
	read_data(caller);
	return FL_OK;
}

static enum fl_code on_payload(void *self, struct fl_error *err)
{
	struct caller *caller = self;

	caller->wanted += caller->reading;
	caller->wanted_size -= caller->reading;
	if (caller->wanted_size == 0)
		fl_participant_filled(&caller->member);
	read_data(caller);
	return FL_OK;
}

static void on_closed(void *self)
{
	struct caller *caller = self;

	fl_participant_leave(&caller->member);
	destroy(caller);
}

void fl_native_join(const struct fl_native_call *call)
{
	static const struct fl_handler handler = {
		.line = on_line, .payload = on_payload, .drained = on_drained, .closed = on_closed
	};
	struct caller *caller = fl_alloc(1, sizeof(*caller));

	*caller = (struct caller){ call->member, call->connection, call->front,
				   .takes_echoes = call->takes_echoes,
				   .takes_memory = call->takes_memory };
	caller->member.front_end = &front_end;
	fl_connection_attach(call->connection, &handler, caller);
	fl_groups_join(call->front->groups, &caller->member);
}
