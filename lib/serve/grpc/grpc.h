/* The front end for XGBoost's federated protocol.
 *
 * A channel is a connection, and carries streams. A stream reads one request, hands it to the job,
 * and writes the reply. The job checks requests against each other, and joins them to a group. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#define FL_GRPC_DEFAULT_MEMORY ((uint64_t)512 << 20)

struct fl_grpc_options {
	const char *address; /* NULL: no gRPC. */
	uint32_t size;
	double timeout;
	uint64_t memory; /* For requests. What does not fit goes to scratch files. */
	const char *key, *chain, *trust; /* PEM files in place of the server's kit, or NULL. */
};

extern const struct fl_service fl_grpc_service;
