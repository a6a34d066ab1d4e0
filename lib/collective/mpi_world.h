/* The ranks of an MPI job, and the few moves that they make together. Every rank must make the same
 * moves in the same order, so one that meets a fault of its own plays on until the next roll call.
 */
#pragma once
#include "collective/mpi_module.h"
#include "collective/transport.h"

/* What each rank tells all others at a roll call. */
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
	struct fl_error error; /* This rank's own, since the last roll call. */
	bool is_over; /* A rank has left, or else: */
	bool is_broken; /* A move was left unfinished. */
	struct fl_buffer outgoing, incoming, result; /* They last from call to call. */
};

/* Zero it first, and leave it even after a failure. */
enum fl_code fl_mpi_join(struct fl_mpi_world *world, struct fl_error *err) FL_MUST_USE;
/* Tells the other ranks, so that none waits for a rank that could not even open its input. */
void fl_mpi_leave(struct fl_mpi_world *world);

/* Note the outcome of this rank's own work, which has filled world->error if it failed. */
void fl_mpi_set_error(struct fl_mpi_world *world, enum fl_code code);
static inline bool fl_mpi_is_ok(const struct fl_mpi_world *world)
{
	return world->error.code == FL_OK;
}

/* Fill world->roll. If any rank has a fault, all fail with that of the first. */
enum fl_code fl_mpi_sync(struct fl_mpi_world *world, struct fl_mpi_status status,
			 struct fl_error *err) FL_MUST_USE;
/* Wait for the transfers that were started. */
enum fl_code fl_mpi_wait(struct fl_mpi_world *world, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_mpi_broadcast(struct fl_mpi_world *world, void *bytes, size_t size, uint32_t root,
			      struct fl_error *err) FL_MUST_USE;
/* Each rank has its share of the window, which starts at bounds[0], and gets all the others. */
enum fl_code fl_mpi_gather_shares(struct fl_mpi_world *world, char *window,
				  struct fl_error *err) FL_MUST_USE;

static inline size_t fl_mpi_share(const struct fl_mpi_world *world, uint32_t rank)
{
	return world->bounds[rank + 1] - world->bounds[rank];
}
