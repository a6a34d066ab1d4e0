#include "collective/exchange.h"

#include <poll.h>
#include <sched.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/threads.h"
#include "net/call_lines.h"
#include "net/wire.h"

/* The server enforces the timeout, since it can name the ranks that are missing. We wait this much
 * longer, in case the server itself is stuck. */
#define SERVER_MARGIN 5.0
#define DATA_FROM_MEMORY ((size_t)1 << 20)
/* Waking a sleeping CPU takes longer than a quick call, so after a quick call a rank spins briefly
 * for the next reply. If a busy machine preempts it meanwhile, it stops spinning for a while. */
#define QUICK_CALL 100e-6
#define SPIN_TIME 50e-6
#define PREEMPTED_AFTER 1e-3
#define SPIN_BACKOFF 0.1

void fl_exchange_cache_free(struct fl_exchange_cache *cache)
{
	fl_buffer_free(&cache->line);
	fl_buffer_free(&cache->tensors);
	fl_buffer_free(&cache->outgoing);
	fl_buffer_free(&cache->incoming);
	fl_hasher_free(cache->hasher);
}

static enum fl_code mark_local(struct fl_exchange *exchange, enum fl_code code)
{
	exchange->is_local_error = code != FL_OK;
	return code;
}

static double wait_limit(const struct fl_exchange *exchange)
{
	return exchange->call->timeout + SERVER_MARGIN;
}

/* Whether to ask for shared memory. Only in an allreduce is the result's length known
 * beforehand. */
static bool may_be_large(const struct fl_call *call)
{
	return call->kind != FL_ALLREDUCE || call->fetch || call->length >= FL_WORTH_RINGS;
}

static enum fl_code send_call(struct fl_exchange *exchange, struct fl_error *err)
{
	struct fl_buffer *line = &exchange->cache->line, *bytes = &exchange->cache->tensors;
	const uint64_t length = fl_call_payload(exchange->call);

	fl_buffer_resize(line, 0);
	fl_buffer_resize(bytes, 0);
	fl_wire_request(line, fl_call_kinds[exchange->call->kind]);
	fl_call_put(line, bytes, exchange->call);
	if (exchange->call->kind == FL_ALLGATHER && length > FL_SMALL_PAYLOAD)
		fl_put(line, "echo", "yes");
	if (exchange->link->takes_descriptors && may_be_large(exchange->call))
		fl_put(line, "memory", "yes");
	if (bytes->size > FL_LAYOUT_TEXT_MAX)
		return fl_fail(err, FL_EDATA, "the tensors' names and shapes take over 16 MiB");
	if (length <= FL_SMALL_PAYLOAD) {
		FL_TRY(mark_local(exchange,
				  fl_payload_read(exchange->payload, 0,
						  fl_buffer_reserve(bytes, length), length, err)));
		fl_buffer_resize(bytes, bytes->size + length);
	}
	fl_wire_end(line, bytes->size);
	return fl_link_send(exchange->link, line, bytes->data, bytes->size, wait_limit(exchange),
			    err);
}

static bool is_in_data_line(const struct fl_exchange *exchange)
{
	return exchange->parts[1].iov_len > 0;
}

static enum fl_code start_data_line(struct fl_exchange *exchange, struct fl_error *err)
{
	struct fl_exchange_cache *cache = exchange->cache;
	const char *memory = exchange->payload->bytes;
	const size_t size = FL_MIN(memory ? DATA_FROM_MEMORY : FL_BLOCK_SIZE,
				   exchange->to_send - exchange->sent);
	char *bytes = memory ? (char *)memory + exchange->sent :
			       fl_buffer_reserve(&cache->outgoing, size);

	if (!memory)
		FL_TRY(mark_local(exchange, fl_payload_read(exchange->payload, exchange->sent,
							    bytes, size, err)));
	fl_buffer_resize(&cache->line, 0);
	fl_put(&cache->line, "kind", "data");
	fl_put_u64(&cache->line, "attempt", exchange->attempt);
	fl_wire_end(&cache->line, size);
	exchange->parts[0] = (struct iovec){ cache->line.data, cache->line.size };
	exchange->parts[1] = (struct iovec){ bytes, size };
	exchange->sent += size;
	return FL_OK;
}

/* With shared memory, the line itself is all that there is to write. */
static enum fl_code start_ring_line(struct fl_exchange *exchange, struct fl_error *err)
{
	struct fl_buffer *line = &exchange->cache->line;
	size_t size = FL_MIN(exchange->to_send - exchange->sent, FL_RING_SIZE / 2);
	char *bytes = fl_rings_put(&exchange->rings, &size);

	FL_TRY(mark_local(exchange,
			  fl_payload_read(exchange->payload, exchange->sent, bytes, size, err)));
	fl_buffer_resize(line, 0);
	fl_put(line, "kind", "data");
	fl_put_u64(line, "attempt", exchange->attempt);
	fl_put_u64(line, "shared", size);
	fl_rings_tell(&exchange->rings, line);
	fl_put_end(line);
	exchange->parts[1] = (struct iovec){ line->data, line->size };
	exchange->sent += size;
	exchange->is_newly_mapped = false;
	return FL_OK;
}

static bool has_more_to_send(const struct fl_exchange *exchange)
{
	return is_in_data_line(exchange) || exchange->is_newly_mapped ||
	       fl_rings_should_tell(&exchange->rings) ||
	       (exchange->sent < exchange->to_send && fl_rings_room(&exchange->rings) > 0);
}

static enum fl_code send_some(struct fl_exchange *exchange, struct fl_error *err)
{
	size_t sent;

	if (!is_in_data_line(exchange))
		FL_TRY((exchange->rings.segment ? start_ring_line : start_data_line)(exchange,
										     err));
	/* A failed write does not end the call: the server may have committed before it went. */
	exchange->cannot_write =
		fl_link_write(exchange->link, exchange->parts, 2, &sent, err) != FL_OK;
	if (!exchange->cannot_write)
		fl_parts_advance(exchange->parts, 2, sent);
	return FL_OK;
}

static enum fl_code receive_layout(struct fl_exchange *exchange, struct fl_layout *layout,
				   struct fl_error *err)
{
	struct fl_buffer *text = &exchange->cache->tensors;
	const uint64_t size = exchange->link->payload_left;

	if (size > FL_LAYOUT_TEXT_MAX)
		return fl_fail(err, FL_EDATA, "the server's layout is over 16 MiB");
	fl_buffer_resize(text, 0);
	FL_TRY(fl_link_receive_payload(exchange->link, fl_buffer_reserve(text, size), size,
				       wait_limit(exchange), err));
	return fl_layout_parse(layout, text->data, size, err);
}

static bool fits(const struct fl_call *call, const struct fl_head *head)
{
	if (call->kind == FL_BROADCAST)
		return true;
	if (head->is_folder)
		return false;
	if (call->kind == FL_ALLREDUCE)
		return head->length == (call->fetch ? head->layout : call->layout)->bytes;
	return head->lengths && (call->fetch || head->size == call->size);
}

static enum fl_code begin_sink(struct fl_exchange *exchange, const struct fl_record *line,
			       struct fl_error *err)
{
	const struct fl_call *call = exchange->call;
	struct fl_layout layout = { 0 };
	struct fl_head head;
	uint64_t *lengths;
	enum fl_code code = fl_head_parse(&head, &lengths, line, err);

	if (code == FL_OK && call->fetch && call->kind == FL_ALLREDUCE) {
		head.layout = &layout;
		code = receive_layout(exchange, &layout, err);
	}
	if (code == FL_OK && !fits(call, &head))
		code = fl_fail(err, FL_EDATA, "the server's result does not fit the call");
	if (code == FL_OK)
		code = mark_local(exchange, exchange->sink->begin(exchange->sink, &head, err));
	exchange->length = call->skips_result ? 0 : head.length;
	fl_layout_free(&layout);
	free(lengths);
	return code;
}

/* Start a new attempt. A half-written data line is still finished, and the server skips it. */
static enum fl_code on_begin(struct fl_exchange *exchange, const struct fl_record *line,
			     struct fl_error *err)
{
	struct fl_exchange_cache *cache = exchange->cache;

	FL_TRY(fl_field_count(line, "attempt", FL_REQUIRED, UINT64_MAX, &exchange->attempt, err));
	exchange->to_send = fl_field_yes(line, "send") ? fl_call_payload(exchange->call) : 0;
	exchange->sent = exchange->received = 0;
	exchange->has_begun = true;
	if (cache->hasher)
		fl_hasher_reset(cache->hasher, 0);
	else
		cache->hasher = fl_hasher_new(0);
	return begin_sink(exchange, line, err);
}

static enum fl_code on_commit(struct fl_exchange *exchange, const struct fl_record *line,
			      struct fl_error *err)
{
	FL_TRY(fl_receipt_parse(exchange->receipt, line, err));
	if (!exchange->has_begun || exchange->received != exchange->length)
		return fl_fail(err, FL_EDATA, "the server committed a result that it did not send");
	if (!exchange->call->skips_result &&
	    fl_hasher_value(exchange->cache->hasher) != exchange->receipt->checksum)
		return fl_fail(err, FL_EDATA, "the result fails its checksum");
	exchange->is_committed = true;
	return FL_OK;
}

/* Where the result's next block goes. */
static char *result_buffer(const struct fl_exchange *exchange)
{
	const struct fl_sink *sink = exchange->sink;

	return sink->bytes ? sink->bytes + exchange->received :
			     fl_buffer_reserve(&exchange->cache->incoming, FL_BLOCK_SIZE);
}

static enum fl_code take_result(struct fl_exchange *exchange, const char *bytes, size_t size,
				struct fl_error *err)
{
	struct fl_sink *sink = exchange->sink;
	const uint64_t at = exchange->received;

	fl_hasher_add(exchange->cache->hasher, bytes, size);
	exchange->received += size;
	return sink->bytes ? FL_OK :
			     mark_local(exchange, fl_sink_write(sink, at, bytes, size, err));
}

static enum fl_code on_echo(struct fl_exchange *exchange, const struct fl_record *line,
			    struct fl_error *err)
{
	const uint64_t own_length = fl_call_payload(exchange->call);
	uint64_t offset = 0, left = 0;

	FL_TRY(fl_field_count(line, "offset", FL_REQUIRED, own_length, &offset, err));
	FL_TRY(fl_field_count(line, "length", FL_REQUIRED,
			      FL_MIN(own_length - offset, exchange->length - exchange->received),
			      &left, err));
	for (size_t size; (size = FL_MIN(left, FL_BLOCK_SIZE)) > 0; offset += size, left -= size) {
		char *bytes = result_buffer(exchange);

		FL_TRY(mark_local(exchange,
				  fl_payload_read(exchange->payload, offset, bytes, size, err)));
		FL_TRY(take_result(exchange, bytes, size, err));
	}
	return FL_OK;
}

/* If no descriptor came, as through a tunnel, nothing is mapped and the socket carries the
 * bytes. */
static void on_memory(struct fl_exchange *exchange)
{
	fl_rings_map(&exchange->rings, fl_link_take_descriptor(exchange->link));
	exchange->is_newly_mapped = exchange->rings.segment;
}

static enum fl_code on_data(struct fl_exchange *exchange, const struct fl_record *line,
			    struct fl_error *err)
{
	uint64_t left;

	FL_TRY(fl_rings_hear(&exchange->rings, line, &left, err));
	if (left + exchange->link->payload_left > exchange->length - exchange->received)
		return fl_fail(err, FL_EDATA, "the server sent more than the result's length");
	for (size_t size; left > 0; left -= size) {
		char *bytes = result_buffer(exchange);

		size = fl_rings_take(&exchange->rings, bytes, FL_MIN(left, FL_BLOCK_SIZE));
		FL_TRY(take_result(exchange, bytes, size, err));
	}
	return FL_OK;
}

/* *in_data is true from a data line to the end of its bytes. Lines of unknown kinds are skipped. */
static enum fl_code receive_line(struct fl_exchange *exchange, bool *in_data, struct fl_error *err)
{
	struct fl_record line;
	bool got;

	FL_TRY(fl_link_line(exchange->link, &line, &got, err));
	if (!got)
		return FL_OK;
	FL_TRY(fl_wire_error(&line, err));
	if (fl_wire_is(&line, "begin"))
		return on_begin(exchange, &line, err);
	if (fl_wire_is(&line, "commit"))
		return on_commit(exchange, &line, err);
	if (fl_wire_is(&line, "echo"))
		return on_echo(exchange, &line, err);
	if (fl_wire_is(&line, "memory"))
		on_memory(exchange);
	if (!fl_wire_is(&line, "data"))
		return FL_OK;
	*in_data = exchange->link->payload_left > 0;
	return on_data(exchange, &line, err);
}

static enum fl_code receive_some(struct fl_exchange *exchange, bool *in_data, struct fl_error *err)
{
	if (!*in_data)
		FL_TRY(receive_line(exchange, in_data, err));
	if (!*in_data)
		return FL_OK;

	char *bytes = result_buffer(exchange);
	size_t got;

	FL_TRY(fl_link_payload(exchange->link, bytes, FL_BLOCK_SIZE, &got, err));
	*in_data = exchange->link->payload_left > 0;
	return take_result(exchange, bytes, got, err);
}

static void spin_for_reply(const struct fl_exchange *exchange)
{
	struct fl_exchange_cache *cache = exchange->cache;
	const double start = fl_monotonic();
	double now;

	if (!cache->cpus)
		cache->cpus = fl_cpu_count();
	/* With more ranks than CPUs, no CPU sleeps, and spinning would slow the other ranks. */
	if (start < cache->no_spin_until || exchange->call->size > cache->cpus)
		return;
	do
		sched_yield();
	while ((now = fl_monotonic()) < start + SPIN_TIME &&
	       !fl_link_wait(exchange->link, POLLIN, 0));
	if (now > start + PREEMPTED_AFTER)
		cache->no_spin_until = now + SPIN_BACKOFF;
}

static enum fl_code transfer(struct fl_exchange *exchange, struct fl_error *err)
{
	bool in_data = false;

	while (!exchange->is_committed) {
		const bool has_more = !exchange->cannot_write && has_more_to_send(exchange);
		const int ready = fl_link_wait(exchange->link, has_more ? POLLIN | POLLOUT : POLLIN,
					       fl_monotonic() + wait_limit(exchange));

		if (!ready)
			return fl_fail(err, FL_ELATER, "the server has not answered for %gs",
				       wait_limit(exchange));
		if (has_more && ready & POLLOUT)
			FL_TRY(send_some(exchange, err));
		if (ready & POLLIN)
			FL_TRY(receive_some(exchange, &in_data, err));
	}
	return FL_OK;
}

enum fl_code fl_exchange_run(struct fl_exchange *exchange, struct fl_error *err)
{
	const double start = fl_monotonic();

	FL_TRY(send_call(exchange, err));
	if (exchange->cache->was_quick)
		spin_for_reply(exchange);

	const enum fl_code code = transfer(exchange, err);

	fl_rings_close(&exchange->rings);
	exchange->cache->was_quick = code == FL_OK && fl_monotonic() - start < QUICK_CALL;
	return code;
}
