/* Usage: read-floor THREADS OUT IN...
 * The least that any reduction must do: read every input, and write one output of the first's
 * size. It computes nothing and does not sync. */
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/threads.h"

#define BLOCK (128 << 10)
#define INPUTS_MAX 1000

struct files {
	unsigned threads;
	int out, inputs[INPUTS_MAX], count;
	off_t size;
};

static void copy_share(void *context, unsigned thread)
{
	const struct files *files = context;
	const off_t blocks = (files->size + BLOCK - 1) / BLOCK;
	_Alignas(4096) char block[BLOCK];

	for (off_t i = blocks * thread / files->threads; i < blocks * (thread + 1) / files->threads;
	     i++) {
		ssize_t got = 0;

		for (int input = files->count; input-- && got >= 0;)
			got = pread(files->inputs[input], block, BLOCK, i * BLOCK);
		if (got < 0 || pwrite(files->out, block, (size_t)got, i * BLOCK) != got)
			err(1, "copying");
	}
}

int main(int argc, char **argv)
{
	struct files files = { .count = argc - 3 };

	if (argc < 4 || files.count > INPUTS_MAX)
		errx(2, "usage: read-floor THREADS OUT IN...");
	files.threads = (unsigned)strtoul(argv[1], NULL, 10);
	for (int i = 0; i < files.count; i++)
		if ((files.inputs[i] = open(argv[i + 3], O_RDONLY)) < 0)
			err(1, "%s", argv[i + 3]);
	files.size = lseek(files.inputs[0], 0, SEEK_END);
	files.out = open(argv[2], O_WRONLY | O_CREAT | O_TRUNC, 0666);
	if (files.out < 0 || posix_fallocate(files.out, 0, files.size) != 0)
		err(1, "%s", argv[2]);
	fl_parallel(files.threads, copy_share, &files);
	return 0;
}
