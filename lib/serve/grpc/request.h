/* An XGBoost worker's request: its checks, and how it becomes a call to the groups. */
#pragma once
#include "net/federated.h"
#include "net/grpc.h"
#include "serve/collective/participant.h"
#include "serve/grpc/payload.h"

#define FL_GRPC_GROUP "grpc"

struct fl_grpc_request {
	/* From the headers. */
	enum fl_federated_method method;
	bool is_legacy;
	bool is_only_call; /* Its connection closes afterwards, though the rank lives on. */
	uint64_t size; /* 0 unless the caller states it. */
	double timeout;

	uint64_t seq;
	int32_t rank, root, type_number, operation_number;
	struct fl_grpc_payload payload;
	size_t odd_bytes; /* Left over when a legacy Allgather was cut into shares. */
};

/* Once the message is whole: take its numbers, and drop the bytes that do not count. */
void fl_grpc_request_complete(struct fl_grpc_request *request, const uint64_t numbers[],
			      uint32_t size);
/* Whether the request is valid by itself in a job of `size` ranks. Messages name the rank. */
bool fl_grpc_request_check(const struct fl_grpc_request *request, uint32_t size,
			   struct fl_grpc_fault *fault);
/* Whether two checked requests can be parts of one collective. */
bool fl_grpc_request_agrees(const struct fl_grpc_request *request,
			    const struct fl_grpc_request *other, struct fl_grpc_fault *fault);
/* Whether one is a retry of the other. */
bool fl_grpc_request_repeats(const struct fl_grpc_request *request,
			     const struct fl_grpc_request *other);
/* Fill a zeroed member's call, layout and payload from a checked request. */
enum fl_code fl_grpc_request_to_member(const struct fl_grpc_request *request, uint32_t size,
				       struct fl_participant *member,
				       struct fl_error *err) FL_MUST_USE;
