#include "serve/grpc/request.h"

#include <inttypes.h>

#include "base/number.h"
#include "reduce/long_double.h"

#define invalid(request, fault, format, ...)                                                       \
	fl_grpc_fail(fault, FL_GRPC_INVALID_ARGUMENT, "rank %" PRId32 " " format, (request)->rank, \
		     __VA_ARGS__)

/* In XGBoost 2.0, each rank sends a buffer for the whole result, with only its share filled in. */
static bool is_padded(const struct fl_grpc_request *request)
{
	return request->is_legacy && request->method == FL_FEDERATED_ALLGATHER;
}

void fl_grpc_request_complete(struct fl_grpc_request *request, const uint64_t numbers[],
			      uint32_t size)
{
	struct fl_grpc_payload *payload = &request->payload;

	request->seq = numbers[FL_REQUEST_SEQ];
	request->rank = (int32_t)numbers[FL_REQUEST_RANK];
	if (request->method == FL_FEDERATED_ALLREDUCE) {
		request->type_number = (int32_t)numbers[FL_REQUEST_TYPE];
		request->operation_number = (int32_t)numbers[FL_REQUEST_OPERATION];
	} else if (request->method == FL_FEDERATED_BROADCAST) {
		request->root = (int32_t)numbers[FL_REQUEST_ROOT];
		if (request->rank != request->root)
			fl_grpc_payload_free(payload);
	} else if (is_padded(request)) {
		request->odd_bytes = payload->size % size;
		if ((uint32_t)request->rank < size)
			fl_grpc_payload_narrow(payload,
					       payload->size / size * (size_t)request->rank,
					       payload->size / size);
	}
}

static const struct fl_federated_type *type_of(const struct fl_grpc_request *request)
{
	return fl_federated_type(request->type_number, request->is_legacy);
}

/* NULL if the operation does not suit the type. */
static const struct fl_rule *rule_of(const struct fl_grpc_request *request)
{
	const char *operation = fl_federated_operation(request->operation_number);
	const struct fl_rule *rule = fl_rule_named(operation);
	struct fl_error err;

	if (type_of(request)->is_long_double)
		return fl_long_double_rule(operation);
	return fl_rule_accepts(rule, type_of(request)->dtype, &err) == FL_OK ? rule : NULL;
}

static bool check_reduction(const struct fl_grpc_request *request, struct fl_grpc_fault *fault)
{
	const char *operation = fl_federated_operation(request->operation_number);
	const struct fl_federated_type *type = type_of(request);

	if (!type)
		return invalid(request, fault, "has the unknown type %" PRId32,
			       request->type_number);
	if (!operation)
		return invalid(request, fault, "has the unknown op %" PRId32,
			       request->operation_number);
	if (!rule_of(request))
		return invalid(request, fault, "has op %s, which is not for %s", operation,
			       type->name);
	if (request->payload.size %
	    (type->is_long_double ? FL_LONG_DOUBLE_SIZE : fl_dtype_size(type->dtype)))
		return invalid(request, fault, "has %zu bytes, which are not whole elements of %s",
			       request->payload.size, type->name);
	return true;
}

bool fl_grpc_request_check(const struct fl_grpc_request *request, uint32_t size,
			   struct fl_grpc_fault *fault)
{
	if (request->size && request->size != size)
		return invalid(request, fault,
			       "has size %" PRIu64 ", but the server has --grpc-size %" PRIu32,
			       request->size, size);
	if ((uint32_t)request->root >= size)
		return invalid(request, fault,
			       "has root %" PRId32 ", which is not from 0 to %" PRIu32,
			       request->root, size - 1);
	if (request->odd_bytes)
		return invalid(request, fault, "has a buffer that is not %" PRIu32 " equal shares",
			       size);
	return request->method != FL_FEDERATED_ALLREDUCE || check_reduction(request, fault);
}

struct pair {
	const struct fl_grpc_request *request, *other;
	struct fl_grpc_fault *fault;
};

static bool same_text(const struct pair *pair, const char *what, const char *own,
		      const char *others)
{
	return fl_text_is(own, others) ||
	       invalid(pair->request, pair->fault, "has %s %s, but rank %" PRId32 " has %s", what,
		       own, pair->other->rank, others);
}

static bool same_number(const struct pair *pair, const char *what, uint64_t own, uint64_t others)
{
	char own_text[FL_NUMBER_SIZE], others_text[FL_NUMBER_SIZE];

	return own == others || same_text(pair, what, fl_print_u64(own_text, own),
					  fl_print_u64(others_text, others));
}

static const char *method_name(const struct fl_grpc_request *request)
{
	return strrchr(fl_federated_path(request->method), '/') + 1;
}

bool fl_grpc_request_agrees(const struct fl_grpc_request *request,
			    const struct fl_grpc_request *other, struct fl_grpc_fault *fault)
{
	const struct pair pair = { request, other, fault };

	if (!same_text(&pair, "method", method_name(request), method_name(other)))
		return false;
	if (request->method == FL_FEDERATED_BROADCAST)
		return same_number(&pair, "root", (uint64_t)request->root, (uint64_t)other->root);
	if (request->method == FL_FEDERATED_ALLREDUCE &&
	    (!same_text(&pair, "type", type_of(request)->name, type_of(other)->name) ||
	     !same_text(&pair, "op", rule_of(request)->name, rule_of(other)->name)))
		return false;
	return request->method == FL_FEDERATED_ALLGATHERV ||
	       same_number(&pair, "length", request->payload.size, other->payload.size);
}

bool fl_grpc_request_repeats(const struct fl_grpc_request *request,
			     const struct fl_grpc_request *other)
{
	return request->method == other->method && request->is_legacy == other->is_legacy &&
	       request->root == other->root && request->type_number == other->type_number &&
	       request->operation_number == other->operation_number &&
	       fl_grpc_payload_equal(&request->payload, &other->payload);
}

enum fl_code fl_grpc_request_to_member(const struct fl_grpc_request *request, uint32_t size,
				       struct fl_participant *member, struct fl_error *err)
{
	member->payload = request->payload.chunk;
	member->call = (struct fl_call){
		.kind = request->method == FL_FEDERATED_BROADCAST ? FL_BROADCAST : FL_ALLGATHER,
		.group = FL_GRPC_GROUP,
		.rank = (uint32_t)request->rank,
		.size = size,
		.timeout = request->timeout,
		.length = request->payload.size,
		.root = (uint32_t)request->root,
	};
	if (request->method != FL_FEDERATED_ALLREDUCE)
		return FL_OK;
	member->call.kind = FL_ALLREDUCE;
	member->call.method = (struct fl_method){ .rule = rule_of(request), .wrap = true };
	return fl_array_layout(&member->layout, type_of(request)->dtype, request->payload.size,
			       err);
}
