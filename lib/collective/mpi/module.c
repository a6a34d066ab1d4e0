#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "collective/mpi_module.h"

struct fl_mpi_link {
	MPI_Comm comm;
	int size, error;
	MPI_Request requests[]; /* A receive for each peer, a send for each, and the broadcast. */
};

static pid_t starter; /* The process in which we started MPI, if we did. */
static _Atomic int unfinished_links;

/* MPI cannot start twice, so it is shut down only at exit. A process with unfinished transfers
 * skips the shutdown, which makes the launcher end the peers that wait for it. */
static void shut_down(void)
{
	int has_ended = 0;

	if (getpid() == starter && unfinished_links == 0 &&
	    MPI_Finalized(&has_ended) == MPI_SUCCESS && !has_ended)
		MPI_Finalize();
}

static int start_up(void)
{
	int has_started = 0, has_ended = 0, threads;

	MPI_Initialized(&has_started);
	MPI_Finalized(&has_ended);
	if (has_started)
		return has_ended ? MPI_ERR_COMM : MPI_SUCCESS;

	const int error = MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &threads);

	if (error == MPI_SUCCESS) {
		starter = getpid();
		atexit(shut_down);
	}
	return error;
}

static int request_count(int size)
{
	return 2 * size + 1;
}

static int open_link(struct fl_mpi_link **out, int *rank, int *size)
{
	int error = start_up();

	*out = NULL;
	if (error != MPI_SUCCESS)
		return error;
	MPI_Comm_rank(MPI_COMM_WORLD, rank);
	MPI_Comm_size(MPI_COMM_WORLD, size);

	struct fl_mpi_link *link =
		malloc(sizeof(*link) + request_count(*size) * sizeof(MPI_Request));

	if (!link)
		return MPI_ERR_NO_MEM;
	*(*out = link) = (struct fl_mpi_link){ .comm = MPI_COMM_NULL, .size = *size };
	unfinished_links++;
	for (int i = 0; i < request_count(*size); i++)
		link->requests[i] = MPI_REQUEST_NULL;
	error = MPI_Comm_dup(MPI_COMM_WORLD, &link->comm);
	return error ? error : MPI_Comm_set_errhandler(link->comm, MPI_ERRORS_RETURN);
}

static void close_link(struct fl_mpi_link *link, bool is_broken)
{
	if (!is_broken) {
		MPI_Comm_free(&link->comm);
		unfinished_links--;
	}
	free(link);
}

static void keep_first_error(struct fl_mpi_link *link, int error)
{
	if (link->error == MPI_SUCCESS)
		link->error = error;
}

static void start_send(struct fl_mpi_link *link, const void *bytes, size_t size, int peer)
{
	keep_first_error(link, MPI_Isend(bytes, (int)size, MPI_BYTE, peer, 0, link->comm,
					 &link->requests[link->size + peer]));
}

static void start_receive(struct fl_mpi_link *link, void *bytes, size_t size, int peer)
{
	keep_first_error(link, MPI_Irecv(bytes, (int)size, MPI_BYTE, peer, 0, link->comm,
					 &link->requests[peer]));
}

static void start_broadcast(struct fl_mpi_link *link, void *bytes, size_t size, int root)
{
	keep_first_error(link, MPI_Ibcast(bytes, (int)size, MPI_BYTE, root, link->comm,
					  &link->requests[request_count(link->size) - 1]));
}

static int poll_link(struct fl_mpi_link *link, bool *is_done)
{
	int flag = 0;

	keep_first_error(link, MPI_Testall(request_count(link->size), link->requests, &flag,
					   MPI_STATUSES_IGNORE));
	*is_done = flag;
	return link->error;
}

static bool is_pending(MPI_Request request)
{
	int is_done = 0;

	MPI_Request_get_status(request, &is_done, MPI_STATUS_IGNORE);
	return !is_done;
}

static bool awaits(struct fl_mpi_link *link, int peer)
{
	return is_pending(link->requests[peer]) || is_pending(link->requests[link->size + peer]);
}

static void cancel(struct fl_mpi_link *link)
{
	for (int peer = 0; peer < link->size; peer++)
		if (is_pending(link->requests[peer]))
			MPI_Cancel(&link->requests[peer]);
}

static void explain(int error, char *text, size_t size)
{
	char whole[MPI_MAX_ERROR_STRING] = "it has been shut down";
	int length, has_ended = 0;

	if (MPI_Finalized(&has_ended) == MPI_SUCCESS && !has_ended)
		MPI_Error_string(error, whole, &length);
	snprintf(text, size, "%s", whole);
}

const struct fl_mpi_module fl_mpi_module = {
	.version = FL_VERSION,
	.open = open_link,
	.close = close_link,
	.send = start_send,
	.receive = start_receive,
	.broadcast = start_broadcast,
	.poll = poll_link,
	.awaits = awaits,
	.cancel = cancel,
	.explain = explain,
};
