/* The ranks of an MPI job, and the transfers that they make together. Every rank must make the same
 * transfers in the same order, so a rank that fails locally keeps taking part, and reports its
 * error at the next fl_mpi_sync. */
#pragma once
#include "collective/mpi_module.h"
#include "collective/transport.h"

/* What each rank tells all others in fl_mpi_sync. */
struct fl_mpi_status {
	uint64_t terms; /* A checksum of all that the ranks must agree on. */
	uint64_t length;
	double weight;
	int32_t code; /* An enum fl_code. */
	bool is_folder, is_leaving;
};

struct fl_mpi_world {
	const struct fl_mpi_module *mpi;
	struct fl_mpi_link *link;
	uint32_t rank, size;
	double timeout;
	struct fl_mpi_status *statuses; /* By rank. */
	uint64_t *bounds; /* Rank r's share of a window is from bounds[r] to bounds[r + 1]. */
	struct fl_error error; /* This rank's own error since the last sync. */
	bool is_over; /* No more calls can be made: a rank has left, or is_broken is set. */
	bool is_broken; /* A transfer was left unfinished. */
	struct fl_buffer outgoing, incoming, result; /* Reused from call to call. */
};

/* Zero *world first, and call fl_mpi_leave even after a failure. */
enum fl_code fl_mpi_join(struct fl_mpi_world *world, struct fl_error *err) FL_MUST_USE;
/* Tells the other ranks, so that none waits for a rank that could not even open its input. */
void fl_mpi_leave(struct fl_mpi_world *world);

/* Record the outcome of this rank's own work, which has filled world->error if it failed. */
void fl_mpi_set_error(struct fl_mpi_world *world, enum fl_code code);
static inline bool fl_mpi_is_ok(const struct fl_mpi_world *world)
{
	return world->error.code == FL_OK;
}

/* Exchange all ranks' statuses. If any rank has an error, all fail with that of the lowest. */
enum fl_code fl_mpi_sync(struct fl_mpi_world *world, struct fl_mpi_status status,
			 struct fl_error *err) FL_MUST_USE;
/* Wait for the transfers that were started. */
enum fl_code fl_mpi_wait(struct fl_mpi_world *world, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_mpi_broadcast(struct fl_mpi_world *world, void *bytes, size_t size, uint32_t root,
			      struct fl_error *err) FL_MUST_USE;
/* Send this rank's share of `window`, which starts at bounds[0], and receive all the others. */
enum fl_code fl_mpi_gather_shares(struct fl_mpi_world *world, char *window,
				  struct fl_error *err) FL_MUST_USE;

static inline size_t fl_mpi_share(const struct fl_mpi_world *world, uint32_t rank)
{
	return world->bounds[rank + 1] - world->bounds[rank];
}
