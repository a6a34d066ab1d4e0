/* Moves a call's payloads through MPI, a window of bytes at a time, once the ranks have agreed. */
#pragma once
#include "collective/mpi_world.h"

struct fl_mpi_stream {
	struct fl_mpi_world *world;
	const struct fl_call *call;
	struct fl_payload *payload;
	struct fl_sink *sink;
	const double *weights; /* By rank, or NULL. */
	const uint64_t *lengths; /* Of each rank's payload. */
	uint64_t length; /* Of the result. */
};

/* Both end with fl_mpi_sync, so they succeed on all ranks or on none. */
enum fl_code fl_mpi_reduce(const struct fl_mpi_stream *stream, struct fl_error *err) FL_MUST_USE;
/* The result is the payloads end to end. In a broadcast, all but one are empty. */
enum fl_code fl_mpi_concatenate(const struct fl_mpi_stream *stream,
				struct fl_error *err) FL_MUST_USE;
