/* What the tests of live calls cannot do in the shell. The server is FL_SERVER's.
 *
 *   live-probe idle N     open N connections, print "open", and say nothing until killed
 *   live-probe crowd N    be a whole group of N ranks, each a thread on flpipe.h */
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/cli.h"
#include "flpipe.h"
#include "net/dial.h"

#define COUNT 5000 /* Too many to ride along with the call. */

static int stay_idle(const struct fl_endpoint *endpoint, int count)
{
	struct fl_dialer dialer;
	struct fl_link link;
	struct fl_error err;
	enum fl_code code = fl_dialer_open(&dialer, endpoint, false, &err);

	while (code == FL_OK && count-- > 0)
		code = fl_dial(&dialer, &link, &err);
	if (code == FL_OK && puts("open") >= 0 && fflush(stdout) == 0)
		pause();
	return fl_cli_status(code, &err);
}

struct rank {
	pthread_t thread;
	int rank, size;
	bool is_right;
};

static bool sums_right(struct flpipe *fl, const struct rank *self, int32_t *values)
{
	for (int i = 0; i < COUNT; i++)
		values[i] = self->rank + i;

	bool is_right = flpipe_allreduce(fl, values, values, COUNT, FLPIPE_I32, FLPIPE_SUM) == 0;

	for (int i = 0; i < COUNT; i++)
		is_right &= values[i] == self->size * (self->size - 1) / 2 + self->size * i;
	return is_right;
}

static bool gathers_right(struct flpipe *fl, const struct rank *self, int32_t *values)
{
	bool is_right = flpipe_allgather(fl, &self->rank, sizeof(*values), values) == 0;

	for (int i = 0; i < self->size; i++)
		is_right &= values[i] == i;
	return is_right;
}

/* The second sum is the stored one. */
static void *be_rank(void *context)
{
	struct rank *self = context;
	const struct flpipe_options options = { .group = "crowd",
						.rank = self->rank,
						.size = self->size };
	int32_t *values = fl_alloc(FL_MAX(COUNT, self->size), sizeof(*values));
	struct flpipe *fl;

	self->is_right = flpipe_open(&fl, &options) == FLPIPE_OK && gathers_right(fl, self, values);
	for (int turn = 0; turn < 2 && self->is_right; turn++) {
		flpipe_set_seq(fl, 1);
		self->is_right = sums_right(fl, self, values);
	}
	if (!self->is_right)
		fl_cli_say("rank %d: wrong: %s", self->rank, flpipe_error(fl));
	flpipe_close(fl);
	free(values);
	return NULL;
}

static int be_crowd(int size)
{
	struct rank *ranks = fl_alloc((size_t)size, sizeof(*ranks));
	pthread_attr_t small_stack;
	int right = 0;

	pthread_attr_init(&small_stack);
	pthread_attr_setstacksize(&small_stack, 512 << 10);
	for (int i = 0; i < size; i++) {
		ranks[i] = (struct rank){ .rank = i, .size = size };
		if (pthread_create(&ranks[i].thread, &small_stack, be_rank, &ranks[i]) != 0)
			fl_cli_usage("no thread for rank %d", i);
	}
	for (int i = 0; i < size; i++) {
		pthread_join(ranks[i].thread, NULL);
		right += ranks[i].is_right;
	}
	printf("%d right\n", right);
	free(ranks);
	return right != size;
}

int main(int argc, char **argv)
{
	const struct fl_endpoint endpoint = { .server = getenv("FL_SERVER"),
					      .connect_timeout = FL_CONNECT_TIMEOUT };
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	if (argc == 3 && fl_text_is(argv[1], "idle"))
		return stay_idle(&endpoint, (int)fl_cli_count("N", argv[2], 1, 100000));
	if (argc == 3 && fl_text_is(argv[1], "crowd"))
		return be_crowd((int)fl_cli_count("N", argv[2], 1, 10000));
	fl_cli_usage("idle N or crowd N");
}
