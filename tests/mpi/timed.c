/* What bench_mpi.py runs under mpirun, on F32.
 *
 *   timed buffers BYTES     print the median seconds of MPI_Allreduce, flpipe's sum and its mean
 *   timed files BYTES       sum the files mRANK.raw into oRANK.raw with MPI_Allreduce alone */
#include <err.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "flpipe.h"

#define REPEATS 15

enum form {
	BARE,
	SUM,
	MEAN,
	FORMS
};

static int rank, count;
static float *in, *out;

static double time_once(struct flpipe *fl, enum form form)
{
	MPI_Barrier(MPI_COMM_WORLD);

	const double start = MPI_Wtime();

	if (form == BARE)
		MPI_Allreduce(in, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
	else if (flpipe_allreduce(fl, in, out, (size_t)count, FLPIPE_F32,
				  form == SUM ? FLPIPE_SUM : FLPIPE_MEAN))
		errx(1, "%s", flpipe_error(fl));
	MPI_Barrier(MPI_COMM_WORLD);
	return MPI_Wtime() - start;
}

static int by_value(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static void race_on_buffers(void)
{
	double seconds[FORMS][REPEATS];
	struct flpipe *fl;

	for (int i = 0; i < count; i++)
		in[i] = (float)((i + rank) % 1000);
	if (flpipe_open(&fl, &(struct flpipe_options){ .server = "mpi" }))
		errx(1, "%s", flpipe_error(fl));
	for (int i = 0; i < REPEATS; i++)
		for (enum form form = BARE; form < FORMS; form++)
			seconds[form][i] = time_once(fl, form);
	flpipe_close(fl);
	for (enum form form = BARE; form < FORMS && rank == 0; form++) {
		qsort(seconds[form], REPEATS, sizeof(double), by_value);
		printf("%.9f\n", seconds[form][REPEATS / 2]);
	}
}

static FILE *open_own(char letter, const char *mode)
{
	char path[32];

	snprintf(path, sizeof(path), "%c%d.raw", letter, rank);

	FILE *file = fopen(path, mode);

	if (!file)
		err(1, "%s", path);
	return file;
}

static void sum_files(void)
{
	FILE *input = open_own('m', "rb"), *output = open_own('o', "wb");

	if (fread(in, sizeof(*in) * count, 1, input) != 1 || fclose(input) != 0)
		errx(1, "the input is short");
	MPI_Allreduce(MPI_IN_PLACE, in, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
	if (fwrite(in, sizeof(*in) * count, 1, output) != 1 || fclose(output) != 0)
		err(1, "the output");
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(64, "usage: timed buffers|files BYTES");
	count = (int)(atol(argv[2]) / sizeof(float));
	if (!(in = malloc(sizeof(*in) * count)) || !(out = malloc(sizeof(*out) * count)))
		err(1, "malloc");
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	if (strcmp(argv[1], "files") == 0)
		sum_files();
	else
		race_on_buffers();
	return MPI_Finalize();
}
