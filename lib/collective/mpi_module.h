/* The interface of lib/flpipe/mpi.so, the only code that links MPI. It moves bytes, and knows none
 * of our collectives. A function that returns an int returns 0 or one of MPI's errors. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

/* Holds a private communicator, so that a program's own MPI traffic never meets ours. */
struct fl_mpi_link;

struct fl_mpi_module {
	const char *version; /* FL_VERSION. The other fields may differ between versions. */
	/* Starts MPI unless the program has. Close a non-NULL *link even after a failure. */
	int (*open)(struct fl_mpi_link **link, int *rank, int *size);
	/* `is_broken`: transfers are unfinished, so skip MPI's shutdown, which would hang. */
	void (*close)(struct fl_mpi_link *link, bool is_broken);

	/* These start a transfer. At most one each way per peer, and one broadcast, may be open. */
	void (*send)(struct fl_mpi_link *link, const void *bytes, size_t size, int peer);
	void (*receive)(struct fl_mpi_link *link, void *bytes, size_t size, int peer);
	void (*broadcast)(struct fl_mpi_link *link, void *bytes, size_t size, int root);
	/* Advance all open transfers without waiting, and return the first error of any. */
	int (*poll)(struct fl_mpi_link *link, bool *is_done);
	bool (*awaits)(struct fl_mpi_link *link, int peer);
	/* Withdraw the receives that nobody has answered. */
	void (*cancel)(struct fl_mpi_link *link);

	void (*explain)(int error, char *text, size_t size);
};

extern const struct fl_mpi_module fl_mpi_module __attribute__((visibility("default")));
