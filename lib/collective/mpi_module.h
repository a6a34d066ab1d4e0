/* The seam to lib/flpipe/mpi.so, which alone links MPI. It moves bytes, and knows no collective of
 * ours. Where a function returns an int, that is 0 or one of MPI's errors. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

/* A communicator of its own, so that a program's MPI traffic never meets ours. */
struct fl_mpi_link;

struct fl_mpi_module {
	const char *version; /* FL_VERSION. The rest may differ between versions. */
	/* Starts MPI unless the program has. Close *link even after a failure, unless it is NULL.
	 */
	int (*open)(struct fl_mpi_link **link, int *rank, int *size);
	/* With `is_broken`, transfers are unfinished: MPI is then not shut down, which would hang.
	 */
	void (*close)(struct fl_mpi_link *link, bool is_broken);

	/* These only start a transfer: one each way for each peer, and one broadcast, at a time. */
	void (*send)(struct fl_mpi_link *link, const void *bytes, size_t size, int peer);
	void (*receive)(struct fl_mpi_link *link, void *bytes, size_t size, int peer);
	void (*broadcast)(struct fl_mpi_link *link, void *bytes, size_t size, int root);
	/* Move them all on, without waiting. Their errors show here. */
	int (*poll)(struct fl_mpi_link *link, bool *is_done);
	bool (*awaits)(struct fl_mpi_link *link, int peer);
	/* Withdraw the receives that nobody has answered. */
	void (*cancel)(struct fl_mpi_link *link);

	void (*explain)(int error, char *text, size_t size);
};

extern const struct fl_mpi_module fl_mpi_module __attribute__((visibility("default")));
