/* A request's payload. Its type and operation may come after it, so it is held whole: in memory
 * while a shared budget lasts, and otherwise in a scratch file. */
#pragma once
#include <stdbool.h>

#include "base/error.h"
#include "serve/core/chunk.h"
#include "serve/core/quota.h"
#include "serve/core/scratch.h"

/* The memory budget. Zero it, and set `left`. */
struct fl_grpc_memory {
	uint64_t left;
	/* Large payloads' chunks are kept for a while, as the next call is often of the same size,
	 * and fresh pages cost more than receiving and reducing what they hold. */
	struct fl_chunk **spares;
	size_t spare_count, spare_capacity;
	double spared_at;
};

/* Free the spare chunks if none has been added for `seconds`. */
void fl_grpc_memory_trim(struct fl_grpc_memory *memory, double seconds);

/* Zeroed, it is empty. */
struct fl_grpc_payload {
	size_t size;
	struct fl_chunk *chunk; /* NULL if it is empty or in the file. */
	struct fl_grpc_memory *memory;
	size_t room; /* The chunk's allocated size, which the budget is charged. */
	struct fl_scratch *scratch; /* NULL unless it is in the file. */
	struct fl_disk_charge *charge; /* For the file. */
	uint64_t offset; /* Of its start in the file. */
	struct fl_hasher *hasher; /* Of all bytes received, if `chunk` does not hold them all. */
};

/* Empty the payload, and make room for the `size` bytes that fl_grpc_payload_add will bring. False
 * if the budget is too small. */
bool fl_grpc_payload_begin(struct fl_grpc_payload *payload, size_t size,
			   struct fl_grpc_memory *memory);
/* After false: send the bytes to this scratch file, which the payload frees with its charge. */
void fl_grpc_payload_use_file(struct fl_grpc_payload *payload, struct fl_scratch *scratch,
			      struct fl_disk_charge *charge);
enum fl_code fl_grpc_payload_add(struct fl_grpc_payload *payload, const void *bytes, size_t size,
				 struct fl_error *err) FL_MUST_USE;
/* Keep only that part. */
void fl_grpc_payload_narrow(struct fl_grpc_payload *payload, size_t offset, size_t size);
bool fl_grpc_payload_equal(const struct fl_grpc_payload *a, const struct fl_grpc_payload *b);
void fl_grpc_payload_free(struct fl_grpc_payload *payload); /* Leaves it empty. */
