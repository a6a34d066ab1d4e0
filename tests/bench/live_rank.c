/* One rank of bench_live.py, built twice: on flpipe.h, and with -DWITH_MPI on MPI.
 *
 *   live_rank allreduce|broadcast|allgather BYTES CALLS
 *
 * Rank 0 prints the mean seconds of a call. BYTES is the size of the result. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int rank, size;

#ifdef WITH_MPI
#include <mpi.h>

static void join(void)
{
	MPI_Init(NULL, NULL);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
}

#define allreduce(in, out, count) \
	MPI_Allreduce(in, out, (int)(count), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD)
#define broadcast(buffer, count) MPI_Bcast(buffer, (int)(count), MPI_FLOAT, 0, MPI_COMM_WORLD)
#define allgather(in, out, count) \
	MPI_Allgather(in, (int)(count), MPI_FLOAT, out, (int)(count), MPI_FLOAT, MPI_COMM_WORLD)
#define barrier() MPI_Barrier(MPI_COMM_WORLD)
#define leave() MPI_Finalize()
#else
#include <flpipe.h>

static struct flpipe *fl;

static void check(int status)
{
	if (status == FLPIPE_OK)
		return;
	fprintf(stderr, "live_rank: %s\n", flpipe_error(fl));
	exit(status);
}

static void join(void)
{
	check(flpipe_open(&fl, NULL));
	rank = flpipe_rank(fl);
	size = flpipe_size(fl);
}

#define allreduce(in, out, count) \
	check(flpipe_allreduce(fl, in, out, count, FLPIPE_F32, FLPIPE_SUM))
#define broadcast(buffer, count) check(flpipe_broadcast(fl, buffer, (count) * sizeof(float), 0))
#define allgather(in, out, count) check(flpipe_allgather(fl, in, (count) * sizeof(float), out))
#define barrier() check(flpipe_barrier(fl))
#define leave() flpipe_close(fl)
#endif

enum collective {
	ALLREDUCE,
	BROADCAST,
	ALLGATHER
};

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static float value(int of_rank, size_t index)
{
	return (float)(index % 1021) + (float)of_rank;
}

static float expected(enum collective collective, size_t index, size_t count)
{
	const size_t share = count / (size_t)size;

	if (collective == ALLREDUCE)
		return value(0, index) * (float)size + (float)(size * (size - 1)) / 2;
	return collective == BROADCAST ? value(0, index) :
					 value((int)(index / share), index % share);
}

static void repeat(enum collective collective, float *in, float *out, size_t count, long calls)
{
	for (long i = 0; i < calls; i++) {
		if (collective == ALLREDUCE)
			allreduce(in, out, count);
		else if (collective == BROADCAST)
			broadcast(rank == 0 ? in : out, count);
		else
			allgather(in, out, count / (size_t)size);
	}
	barrier();
}

int main(int argc, char **argv)
{
	if (argc != 4)
		return 64;

	const enum collective collective = strcmp(argv[1], "allreduce") == 0 ? ALLREDUCE :
					   strcmp(argv[1], "broadcast") == 0 ? BROADCAST :
									       ALLGATHER;
	const size_t count = strtoul(argv[2], NULL, 10) / sizeof(float);
	const long calls = strtol(argv[3], NULL, 10);
	float *in = calloc(2 * count, sizeof(float)), *out = in + count;
	size_t wrong = 0;

	if (!in)
		return 71;
	join();
	for (size_t i = 0; i < count; i++)
		in[i] = value(rank, i);
	repeat(collective, in, out, count, calls / 10 + 1);

	const double start = now();

	repeat(collective, in, out, count, calls);
	if (rank == 0)
		printf("%.9f\n", (now() - start) / (double)calls);
	for (size_t i = 0; i < count && (collective != BROADCAST || rank > 0); i++)
		wrong += out[i] != expected(collective, i, count);
	if (wrong)
		fprintf(stderr, "live_rank: rank %d has %zu wrong values\n", rank, wrong);
	free(in);
	leave();
	return wrong > 0;
}
