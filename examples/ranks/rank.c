/* Usage: rank NUMBER...
 * Print the mean, over the group, of each number. FL_SERVER, FL_RANK and FL_SIZE place the rank. */
#include <flpipe.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	const size_t count = (size_t)argc - 1;
	double *numbers = calloc(count + 1, sizeof(*numbers));
	struct flpipe *fl;

	if (!numbers)
		return FLPIPE_ENOMEM;
	for (size_t i = 0; i < count; i++)
		numbers[i] = strtod(argv[i + 1], NULL);

	int status = flpipe_open(&fl, NULL);

	if (status == FLPIPE_OK)
		status = flpipe_allreduce(fl, numbers, numbers, count, FLPIPE_F64, FLPIPE_MEAN);
	if (status != FLPIPE_OK)
		fprintf(stderr, "rank: %s\n", flpipe_error(fl));
	for (size_t i = 0; status == FLPIPE_OK && i < count; i++)
		printf("%g%c", numbers[i], i + 1 < count ? ' ' : '\n');
	flpipe_close(fl);
	free(numbers);
	return status;
}
