/* The transport for grpc://HOST:PORT, which speaks XGBoost's federated protocol. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/number.h"
#include "collective/grpc_caller.h"
#include "net/federated.h"

#define SCHEME "grpc://"

struct worker {
	struct fl_grpc_caller caller;
	bool is_persistent;
	uint64_t seq; /* The sequence number of the next request. */
	uint64_t given_seq; /* The call->seq of the last call. */
	struct fl_buffer fields;
};

static enum fl_code open_worker(void **self, const struct fl_endpoint *endpoint, bool is_persistent,
				struct fl_error *err)
{
	struct worker *worker = *self = fl_alloc(1, sizeof(*worker));
	struct fl_endpoint bare = *endpoint;

	bare.server += strlen(SCHEME);
	worker->is_persistent = is_persistent;
	FL_TRY(fl_grpc_caller_open(&worker->caller, &bare, err));
	return is_persistent ? fl_grpc_caller_connect(&worker->caller, err) : FL_OK;
}

static void close_worker(void *self)
{
	struct worker *worker = self;

	fl_grpc_caller_close(&worker->caller);
	fl_buffer_free(&worker->fields);
	free(worker);
}

#define cannot_carry(err, ...) \
	fl_fail(err, FL_EUSAGE, "XGBoost's protocol cannot carry " __VA_ARGS__)

static enum fl_dtype dtype_of(const struct fl_call *call)
{
	return call->layout->count > 0 ? call->layout->tensors[0].dtype : FL_U8;
}

static enum fl_code check_reduction(const struct fl_call *call, struct fl_error *err)
{
	const struct fl_layout *layout = call->layout;

	if (fl_federated_operation_number(call->method.rule->name) < 0)
		return cannot_carry(err, "--op %s, only sum, min, max, and, or and xor",
				    call->method.rule->name);
	if (call->has_weight)
		return cannot_carry(err, "a weight");
	if (fl_federated_type_number(dtype_of(call)) < 0)
		return cannot_carry(err, "the type %s", fl_dtype_name(dtype_of(call)));
	for (size_t i = 1; i < layout->count; i++)
		if (layout->tensors[i].dtype != dtype_of(call))
			return cannot_carry(
				err,
				"both %s (tensor %s) and %s (tensor %s) in one call; see --only",
				fl_dtype_name(dtype_of(call)), layout->tensors[0].name,
				fl_dtype_name(layout->tensors[i].dtype), layout->tensors[i].name);
	return FL_OK;
}

/* A gRPC server has only one job, so a seq needs no group here. */
static enum fl_code check_call(const struct fl_call *call, struct fl_error *err)
{
	struct fl_call unnumbered = *call;

	if (call->fetch || call->quorum || call->is_folder)
		return cannot_carry(err, "a %s",
				    call->fetch	 ? "fetch" :
				    call->quorum ? "quorum" :
						   "folder");
	if (call->kind == FL_ALLREDUCE)
		FL_TRY(check_reduction(call, err));
	if (call->length > FL_GRPC_PAYLOAD_MAX)
		return cannot_carry(err, "%" PRIu64 " bytes, only %d", call->length,
				    FL_GRPC_PAYLOAD_MAX);
	unnumbered.has_seq = false;
	return fl_call_check(&unnumbered, err);
}

static enum fl_federated_method method_for(const struct fl_call *call)
{
	if (call->kind == FL_ALLGATHER)
		return call->is_fixed ? FL_FEDERATED_ALLGATHER : FL_FEDERATED_ALLGATHERV;
	return call->kind == FL_ALLREDUCE ? FL_FEDERATED_ALLREDUCE : FL_FEDERATED_BROADCAST;
}

static void put_fields(struct fl_buffer *fields, const struct fl_call *call, uint64_t seq)
{
	fl_buffer_resize(fields, 0);
	fl_protobuf_put_number(fields, FL_REQUEST_SEQ, seq);
	fl_protobuf_put_number(fields, FL_REQUEST_RANK, call->rank);
	if (call->kind == FL_BROADCAST)
		fl_protobuf_put_number(fields, FL_REQUEST_ROOT, call->root);
	if (call->kind == FL_ALLREDUCE) {
		fl_protobuf_put_number(fields, FL_REQUEST_TYPE,
				       (uint64_t)fl_federated_type_number(dtype_of(call)));
		fl_protobuf_put_number(
			fields, FL_REQUEST_OPERATION,
			(uint64_t)fl_federated_operation_number(call->method.rule->name));
	}
	fl_protobuf_put_bytes_head(fields, FL_REQUEST_PAYLOAD, fl_call_payload(call));
}

/* Set *total to the reply's length. False if that cannot be known before the reply comes. */
static bool find_reply_length(const struct fl_call *call, const uint64_t *lengths, uint64_t *total)
{
	*total = 0;
	for (uint32_t rank = 0; lengths && rank < call->size; rank++)
		*total += FL_MIN(lengths[rank], FL_PAYLOAD_MAX);
	if (call->kind == FL_ALLGATHER)
		return lengths != NULL;
	*total = call->length;
	return call->kind == FL_ALLREDUCE || call->is_fixed || call->rank == call->root;
}

/* `lengths` are an allgather's, or NULL. A failure ends the job, so numbering restarts at 0. */
static enum fl_code send_call(struct worker *worker, const struct fl_call *call,
			      const uint64_t *lengths, struct fl_payload *payload,
			      struct fl_sink *sink, struct fl_error *err)
{
	char size[FL_NUMBER_SIZE], timeout[FL_NUMBER_SIZE];
	const nghttp2_nv headers[] = {
		fl_http2_header(FL_FEDERATED_SIZE, fl_print_u64(size, call->size)),
		fl_http2_header(FL_FEDERATED_TIMEOUT, fl_print_real(timeout, call->timeout)),
		fl_http2_header(FL_FEDERATED_ONE_CALL, "yes"),
	};
	struct fl_grpc_unary unary = {
		.path = fl_federated_path(method_for(call)),
		.headers = headers,
		.header_count = FL_COUNT(headers) - worker->is_persistent,
		.fields = &worker->fields,
		.payload = payload,
		.payload_size = fl_call_payload(call),
		.timeout = call->timeout,
		.head = { .lengths = lengths, .size = lengths ? call->size : 0 },
		.skips_result = call->skips_result,
		.sink = sink,
	};

	unary.knows_length = find_reply_length(call, lengths, &unary.head.length);
	put_fields(&worker->fields, call, worker->seq);

	const enum fl_code code = fl_grpc_caller_call(&worker->caller, &unary, err);

	worker->seq = code == FL_OK ? worker->seq + 1 : 0;
	return code;
}

static enum fl_code begin_nothing(struct fl_sink *sink, const struct fl_head *head,
				  struct fl_error *err)
{
	return FL_OK;
}

/* AllgatherV's reply has no lengths, so the ranks gather those first, as XGBoost's workers do. */
static enum fl_code gather_with_lengths(struct worker *worker, const struct fl_call *call,
					struct fl_payload *payload, struct fl_sink *sink,
					struct fl_error *err)
{
	uint64_t *shares = fl_alloc(call->size, sizeof(*shares));
	uint64_t *lengths = fl_alloc(call->size, sizeof(*lengths));
	struct fl_payload own_length = { .bytes = (const char *)&call->length };
	struct fl_sink all_lengths = { .begin = begin_nothing, .bytes = (char *)lengths };
	struct fl_call swap = *call;
	enum fl_code code = FL_OK;

	swap.is_fixed = true;
	swap.skips_result = false;
	swap.length = sizeof(*lengths);
	for (uint32_t rank = 0; rank < call->size; rank++) {
		shares[rank] = swap.length;
		lengths[rank] = call->length;
	}
	if (!call->is_fixed)
		code = send_call(worker, &swap, shares, &own_length, &all_lengths, err);
	if (code == FL_OK)
		code = send_call(worker, call, lengths, payload, sink, err);
	free(shares);
	free(lengths);
	return code;
}

static enum fl_code call_server(void *self, const struct fl_call *call, struct fl_payload *payload,
				struct fl_sink *sink, struct fl_receipt *receipt,
				struct fl_error *err)
{
	struct worker *worker = self;

	FL_TRY(check_call(call, err));
	/* One call may take two requests, so while call->seq rises by 1, keep our own count. */
	if (call->has_seq && (worker->seq == 0 || call->seq != worker->given_seq + 1))
		worker->seq = call->seq;
	worker->given_seq = call->seq;
	receipt->ranks = call->size;
	receipt->weight = call->size;
	if (call->kind == FL_ALLGATHER && (call->is_fixed || sink->needs_lengths))
		return gather_with_lengths(worker, call, payload, sink, err);
	return send_call(worker, call, NULL, payload, sink, err);
}

const struct fl_transport fl_grpc_transport = {
	.scheme = SCHEME,
	.open = open_worker,
	.call = call_server,
	.close = close_worker,
};
