/* flpipe.h on MPI: each rank checks what it gets, and prints "ok".
 *
 *   ranks alone    the library starts MPI
 *   ranks hosted   the program does, and uses it before, between and after */
#include <err.h>
#include <math.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "flpipe.h"

#define COUNT 700001 /* Several windows, and no whole number of shares. */
#define CHECK(truth) ((truth) ? (void)0 : errx(1, "line %d: %s", __LINE__, flpipe_error(fl)))

static struct flpipe *fl;
static int rank, size, values[COUNT];

static void reduce(void)
{
	float mine = (float)rank, mean;

	for (int i = 0; i < COUNT; i++)
		values[i] = i + rank;
	CHECK(!flpipe_allreduce(fl, values, values, COUNT, FLPIPE_I32, FLPIPE_SUM));
	for (int i = 0; i < COUNT; i++)
		CHECK(values[i] == i * size + size * (size - 1) / 2);
	flpipe_set_weight(fl, rank == 1);
	CHECK(!flpipe_allreduce(fl, &mine, &mean, 1, FLPIPE_F32, FLPIPE_MEAN) && mean == 1);
	CHECK(!flpipe_allreduce(fl, NULL, NULL, 0, FLPIPE_F32, FLPIPE_MEAN));
}

static void spread(void)
{
	size_t sizes[16];
	void *joined;

	for (int i = 0; i < COUNT; i++)
		values[i] = i * rank;
	CHECK(!flpipe_broadcast(fl, values, sizeof(values), 2));
	for (int i = 0; i < COUNT; i++)
		CHECK(values[i] == i * 2);
	CHECK(!flpipe_allgather(fl, &rank, sizeof(rank), values));
	CHECK(!flpipe_allgatherv(fl, "abcdefghijklmnop", (size_t)rank, &joined, sizes));
	for (int i = 0; i < size; i++)
		CHECK(values[i] == i && sizes[i] == (size_t)i);
	CHECK(memcmp(joined, "aab", 3) == 0);
	free(joined);
}

/* Each refusal reaches all ranks, and leaves them in step for the next call. */
static void disagree(void)
{
	float value = rank == 2 ? NAN : 1;

	CHECK(flpipe_allreduce(fl, &value, values, 1, FLPIPE_F32, FLPIPE_MEAN) == FLPIPE_EDATA);
	CHECK(strcmp(flpipe_error(fl), "rank 2: tensor -: element 0 is NaN") == 0);
	CHECK(flpipe_broadcast(fl, values, rank == 1 ? 4 : 8, 0) == FLPIPE_EDATA);
	CHECK(strcmp(flpipe_error(fl), "rank 1 has length 4, but rank 0 has 8") == 0);
	CHECK(flpipe_broadcast(fl, values, 4, rank) == FLPIPE_EDATA);
	CHECK((rank ? flpipe_barrier(fl) : flpipe_broadcast(fl, values, 4, 0)) == FLPIPE_EDATA);
	CHECK(!flpipe_barrier(fl));
}

int main(int argc, char **argv)
{
	const bool is_host = argc > 1 && strcmp(argv[1], "hosted") == 0;

	if (is_host)
		MPI_Init(&argc, &argv);
	for (int pass = 0; pass < 2; pass++) {
		CHECK(!flpipe_open(&fl, &(struct flpipe_options){ .server = "mpi" }));
		rank = flpipe_rank(fl);
		size = flpipe_size(fl);
		reduce();
		if (is_host)
			MPI_Barrier(MPI_COMM_WORLD);
		spread();
		disagree();
		flpipe_close(fl);
	}
	if (is_host)
		MPI_Finalize();
	puts("ok");
	return 0;
}
