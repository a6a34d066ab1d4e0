/* A rank on flpipe.h that makes every kind of call for each line of stdin, over one connection,
 * and prints what it got. Its place, server and kit come from the environment, and an argument
 * numbers its calls. */
#include <stdio.h>
#include <stdlib.h>

#include "flpipe.h"

#define RANKS_MAX 8

static int take_turn(struct flpipe *fl)
{
	const int rank = flpipe_rank(fl), last = flpipe_size(fl) - 1;
	char letter = (char)('a' + rank), letters[RANKS_MAX + 1] = "";
	size_t sizes[RANKS_MAX];
	double sum = rank + 0.5;
	void *joined = NULL;
	int status;

	status = flpipe_allreduce(fl, &sum, &sum, 1, FLPIPE_F64, FLPIPE_SUM);
	status = status ? status : flpipe_allgather(fl, &letter, 1, letters);
	status = status ? status : flpipe_allgatherv(fl, letters, (size_t)rank, &joined, sizes);
	status = status ? status : flpipe_broadcast(fl, &letter, 1, last);
	if (status == FLPIPE_OK)
		printf("%g %s %.*s %zu %c\n", sum, letters, last * (last + 1) / 2, (char *)joined,
		       sizes[last], letter);
	fflush(stdout);
	free(joined);
	return status;
}

int main(int argc, char **argv)
{
	struct flpipe *fl;
	int status = flpipe_open(&fl, NULL);
	char line[16];

	if (status == FLPIPE_OK && flpipe_size(fl) > RANKS_MAX)
		abort();
	if (argc > 1)
		flpipe_set_seq(fl, strtoull(argv[1], NULL, 10));
	while (status == FLPIPE_OK && fgets(line, sizeof(line), stdin))
		status = take_turn(fl);
	if (status != FLPIPE_OK)
		fprintf(stderr, "%s\n", flpipe_error(fl));
	flpipe_close(fl);
	return status;
}
