/* flpipe.h against a real fl-serve. Ranks are threads, and each says whether all was right. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/random.h"
#include "flpipe.h"
#include "net/call.h"
#include "reduce/reducer.h"
#include "unit.h"

#define SIZE 3

static char folder[] = "/tmp/flpipe-library.XXXXXX", *address;
static pid_t server;

static void start_server(void)
{
	const char *build = getenv("FL_BUILD");
	char *program = fl_format("%s/bin/fl-serve", build ? build : "build");

	if ((server = fork()) == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		execl(program, program, "-q", "--listen", address, "--spool", folder, "--no-sync",
		      "--retain", "100", NULL);
		_exit(127);
	}
	free(program);
}

static int stop_server(int signal)
{
	int status = -1;

	kill(server, signal);
	waitpid(server, &status, 0);
	return status;
}

static int set_up(void **state)
{
	if (!mkdtemp(folder))
		return -1;
	address = fl_format("%s/fl.sock", folder);
	unsetenv("FL_GROUP");
	start_server();
	return 0;
}

static int tear_down(void **state)
{
	struct fl_error err;
	const int status = stop_server(SIGTERM);

	free(address);
	return fl_remove_tree(folder, &err) != FL_OK || status != 0;
}

struct rank {
	pthread_t thread;
	struct flpipe *fl;
	int rank, failed_line;
	void (*play)(struct rank *self);
};

/* cmocka's own assertions are for the main thread. */
#define EXPECT(self, condition)                           \
	do {                                              \
		if (!(condition) && !(self)->failed_line) \
			(self)->failed_line = __LINE__;   \
	} while (0)

static struct flpipe *open_rank(const char *group, int rank, int size)
{
	const struct flpipe_options options = {
		.server = address,
		.group = group,
		.rank = rank,
		.size = size,
		.timeout = 60,
		.connect_timeout = 60,
	};
	struct flpipe *fl;

	assert_int_equal(flpipe_open(&fl, &options), FLPIPE_OK);
	return fl;
}

static void *run_rank(void *context)
{
	struct rank *self = context;

	self->play(self);
	return NULL;
}

static void run_ranks(const char *group, void (*play)(struct rank *), void (*meanwhile)(void))
{
	struct rank ranks[SIZE];

	for (int i = 0; i < SIZE; i++) {
		ranks[i] =
			(struct rank){ .fl = open_rank(group, i, SIZE), .rank = i, .play = play };
		assert_int_equal(pthread_create(&ranks[i].thread, NULL, run_rank, &ranks[i]), 0);
	}
	if (meanwhile)
		meanwhile();
	for (int i = 0; i < SIZE; i++)
		pthread_join(ranks[i].thread, NULL);
	for (int i = 0; i < SIZE; i++) {
		if (ranks[i].failed_line)
			fail_msg("rank %d, line %d: %s", i, ranks[i].failed_line,
				 flpipe_error(ranks[i].fl));
		flpipe_close(ranks[i].fl);
	}
}

/* Small whole numbers, which every type holds and no sum of three overflows. */
static char *values_of(int rank, enum fl_dtype dtype, size_t count, uint64_t seed)
{
	struct fl_random random = fl_random_stream(seed, (uint64_t)rank);
	char *values = fl_alloc(count, fl_dtype_size(dtype));

	for (size_t i = 0; i < count; i++)
		fl_dtype_store(dtype, values + i * fl_dtype_size(dtype),
			       (double)fl_random_below(&random, 40));
	return values;
}

/* Reduce in place, and compare with the block reducer, finding the type and the rule by name. */
static void reduce_once(struct rank *self, int type, int op, size_t count, uint64_t seed)
{
	static const char *const types[] = { "F64",	"F32", "F16", "BF16", "F8_E4M3",
					     "F8_E5M2", "I64", "I32", "I16",  "I8",
					     "U64",	"U32", "U16", "U8",   "BOOL" };
	static const char *const ops[] = { "mean", "sum", "min",    "max",    "and",
					   "or",   "xor", "median", "trimmed" };
	const struct fl_method method = { .rule = fl_rule_named(ops[op]), .trim = 0.4 };
	const double weights[SIZE] = { 1, 0.25, 3 };
	char *inputs[SIZE], *wanted = fl_alloc(count, sizeof(double));
	struct fl_reducer *reducer = NULL;
	struct fl_fault fault;
	struct fl_error err;
	enum fl_dtype dtype = FL_F64;

	EXPECT(self, fl_dtype_parse(types[type], &dtype));
	for (int i = 0; i < SIZE; i++)
		inputs[i] = values_of(i, dtype, count, seed);

	const bool is_possible =
		fl_rule_accepts(method.rule, dtype, &err) == FL_OK &&
		fl_reducer_new(&reducer, &method, weights, SIZE, &err) == FL_OK &&
		fl_reduce_block(reducer, dtype, (const void *const *)inputs, count, wanted, &fault);
	char *own = inputs[self->rank];

	flpipe_set_weight(self->fl, weights[self->rank]);
	flpipe_set_trim(self->fl, method.trim);
	EXPECT(self, flpipe_allreduce(self->fl, own, own, count, type, op) ==
			     (is_possible ? FLPIPE_OK : FLPIPE_EDATA));
	EXPECT(self, !is_possible || memcmp(own, wanted, count * fl_dtype_size(dtype)) == 0);
	fl_reducer_free(reducer);
	for (int i = 0; i < SIZE; i++)
		free(inputs[i]);
	free(wanted);
}

static void reduce_everything(struct rank *self)
{
	const size_t edge = FL_SMALL_PAYLOAD / sizeof(float);
	const size_t counts[] = { 0, 1, edge, edge + 1, 65536, 65537, 300001 };

	for (int type = FLPIPE_F64; type <= FLPIPE_BOOL; type++)
		for (int op = FLPIPE_MEAN; op <= FLPIPE_TRIMMED; op++)
			reduce_once(self, type, op, 37, (uint64_t)op);
	for (size_t i = 0; i < FL_COUNT(counts); i++)
		reduce_once(self, FLPIPE_F32, FLPIPE_MEAN, counts[i], i);
}

static void every_type_rule_and_length_reduces(void **state)
{
	run_ranks(NULL, reduce_everything, NULL);
}

static void share_bytes(struct rank *self)
{
	const int own = self->rank;
	char word[] = { (char)('a' + own), 'x' }, letters[SIZE] = "", *joined;
	size_t sizes[SIZE];

	EXPECT(self, flpipe_rank(self->fl) == own && flpipe_size(self->fl) == SIZE);
	EXPECT(self, flpipe_broadcast(self->fl, word, sizeof(word), 2) == FLPIPE_OK);
	EXPECT(self, memcmp(word, "cx", 2) == 0);
	letters[own] = (char)('A' + own);
	EXPECT(self, flpipe_allgather(self->fl, letters + own, 1, letters) == FLPIPE_OK);
	EXPECT(self, memcmp(letters, "ABC", SIZE) == 0);
	EXPECT(self,
	       flpipe_allgatherv(self->fl, letters + 1, (size_t)own, (void **)&joined, sizes) == 0);
	EXPECT(self, joined && memcmp(joined, "BBC", 3) == 0 && sizes[0] == 0 && sizes[2] == 2);
	EXPECT(self, flpipe_barrier(self->fl) == FLPIPE_OK);
	free(joined);
}

static void gather_in_place(struct rank *self)
{
	const size_t share = 700001;
	char *all = fl_alloc(SIZE, share), *own = all + (size_t)self->rank * share;
	char *values = values_of(self->rank, FL_U8, share, 1);

	memcpy(own, values, share);
	free(values);
	EXPECT(self, flpipe_allgather(self->fl, own, share, all) == FLPIPE_OK);
	for (int rank = 0; rank < SIZE; rank++) {
		values = values_of(rank, FL_U8, share, 1);
		EXPECT(self, memcmp(all + (size_t)rank * share, values, share) == 0);
		free(values);
	}
	free(all);
}

static void bytes_are_broadcast_and_gathered(void **state)
{
	run_ranks(NULL, gather_in_place, NULL);
	run_ranks(NULL, share_bytes, NULL);
}

static void disagree_then_go_on(struct rank *self)
{
	char bytes[16] = "";

	EXPECT(self, flpipe_broadcast(self->fl, bytes, self->rank == 2 ? 4 : 5, 0) == FLPIPE_EDATA);
	EXPECT(self, strstr(flpipe_error(self->fl), "rank 2 has length 4, but rank 0 has 5"));
	EXPECT(self, flpipe_allgather(self->fl, "ab", self->rank ? 1 : 2, bytes) == FLPIPE_EDATA);
	if (self->rank == 2)
		fl_sleep(0.1); /* Most often the others have failed, and are a call ahead. */
	EXPECT(self, flpipe_allreduce(self->fl, bytes, bytes, 1, FLPIPE_U8,
				      self->rank ? FLPIPE_MAX : FLPIPE_MIN) == FLPIPE_EDATA);
	share_bytes(self);
}

static void ranks_stay_in_step_after_a_disagreement(void **state)
{
	run_ranks(NULL, disagree_then_go_on, NULL);
}

static void count_rounds(struct rank *self)
{
	flpipe_set_seq(self->fl, 1);
	for (uint64_t round = 0; round < 40; round++)
		reduce_once(self, FLPIPE_I32, FLPIPE_SUM, round % 2 ? 100000 : 3, round);
}

static void kill_server_often(void)
{
	struct fl_random random = fl_random_stream(1, 0);

	for (int i = 0; i < 8; i++) {
		fl_sleep(0.02 + 0.1 * fl_random_unit(&random));
		stop_server(SIGKILL);
		start_server();
	}
}

static void numbered_calls_outlast_a_server_that_keeps_dying(void **state)
{
	run_ranks("rounds", count_rounds, kill_server_often);
}

static void a_handle_reconnects_between_calls(void **state)
{
	struct flpipe *fl = open_rank(NULL, 0, 1);

	assert_int_equal(flpipe_barrier(fl), FLPIPE_OK);
	assert_int_equal(stop_server(SIGTERM), 0);
	start_server();
	assert_int_equal(flpipe_barrier(fl), FLPIPE_OK);
	flpipe_close(fl);
}

static void a_latecomer_is_told_so(void **state)
{
	for (int rank = 0; rank < 2; rank++) {
		struct flpipe *fl = open_rank("late", rank, 2);
		double value = rank + 5;

		flpipe_set_seq(fl, 1);
		flpipe_set_quorum(fl, 1, 0);
		assert_int_equal(flpipe_allreduce(fl, &value, &value, 1, FLPIPE_F64, FLPIPE_SUM),
				 0);
		assert_true(value == 5);
		assert_int_equal(flpipe_was_late(fl), rank);
		flpipe_close(fl);
	}
}

static void wrong_arguments_are_refused(void **state)
{
	struct flpipe *fl = open_rank(NULL, 0, 2);
	float value = 0;

	assert_int_equal(flpipe_allreduce(fl, &value, &value, SIZE_MAX, FLPIPE_F32, FLPIPE_SUM),
			 FLPIPE_EUSAGE);
	assert_int_equal(flpipe_allreduce(fl, NULL, &value, 1, FLPIPE_F32, FLPIPE_SUM),
			 FLPIPE_EUSAGE);
	assert_int_equal(flpipe_allreduce(fl, &value, &value, 1, 99, FLPIPE_SUM), FLPIPE_EUSAGE);
	assert_int_equal(flpipe_broadcast(fl, &value, 4, 2), FLPIPE_EUSAGE);
	assert_int_equal(flpipe_broadcast(fl, &value, 4, -1), FLPIPE_EUSAGE);
	assert_int_equal(flpipe_allgatherv(fl, &value, 4, NULL, NULL), FLPIPE_EUSAGE);
	flpipe_set_seq(fl, 1);
	assert_int_equal(flpipe_barrier(fl), FLPIPE_EUSAGE);
	assert_string_equal(flpipe_error(fl), "a seq needs a named group");
	flpipe_close(fl);
	assert_int_equal(
		flpipe_open(&fl, &(struct flpipe_options){ address, .rank = 2, .size = 2 }),
		FLPIPE_EUSAGE);
	assert_int_equal(flpipe_rank(fl), -1);
	flpipe_close(fl);
}

static void a_failed_open_keeps_its_cause(void **state)
{
	const struct {
		struct flpipe_options options;
		int status;
		const char *words;
	} cases[] = {
		{ { address, .rank = 1 }, FLPIPE_EUSAGE, "rank 1 of size 0" },
		{ { address, .size = 65537 }, FLPIPE_EUSAGE, "size 65537 is out of range" },
		{ { address, .size = 1, .timeout = -1 }, FLPIPE_EUSAGE, "a timeout is not" },
		{ { address, "a\nb", .size = 1 }, FLPIPE_EUSAGE, "group: " },
		{ { address, .size = 1, .reserved[15] = 1 }, FLPIPE_EUSAGE, "newer libflpipe" },
		{ { "127.0.0.1:0", .kit = "/none/a.kit", .size = 1 },
		  FLPIPE_ENOINPUT,
		  "a.kit: No" },
	};

	for (size_t i = 0; i < FL_COUNT(cases); i++) {
		struct flpipe *fl;
		void *out = &fl;

		assert_int_equal(flpipe_open(&fl, &cases[i].options), cases[i].status);
		assert_int_equal(flpipe_barrier(fl), cases[i].status);
		assert_int_equal(flpipe_allgatherv(fl, "", 0, &out, NULL), cases[i].status);
		assert_null(out);
		assert_non_null(strstr(flpipe_error(fl), cases[i].words));
		flpipe_close(fl);
	}
}

/* What programs that were built against version 0.1 have compiled in. */
static void the_binary_interface_stays(void **state)
{
	static const int types[] = { FLPIPE_F64,     FLPIPE_F32,     FLPIPE_F16, FLPIPE_BF16,
				     FLPIPE_F8_E4M3, FLPIPE_F8_E5M2, FLPIPE_I64, FLPIPE_I32,
				     FLPIPE_I16,     FLPIPE_I8,	     FLPIPE_U64, FLPIPE_U32,
				     FLPIPE_U16,     FLPIPE_U8,	     FLPIPE_BOOL };
	static const int ops[] = { FLPIPE_MEAN, FLPIPE_SUM,    FLPIPE_MIN,
				   FLPIPE_MAX,	FLPIPE_AND,    FLPIPE_OR,
				   FLPIPE_XOR,	FLPIPE_MEDIAN, FLPIPE_TRIMMED };
	const struct {
		const char *server, *group, *kit;
		int insecure, rank, size;
		double timeout, connect_timeout;
		uint64_t reserved[16];
	} old = { address, "old", NULL, 0, 1, 2, 0.01, 60 };
	struct flpipe_options options;
	struct flpipe *fl;

	for (size_t i = 0; i < FL_COUNT(types); i++)
		assert_int_equal(types[i], i);
	for (size_t i = 0; i < FL_COUNT(ops); i++)
		assert_int_equal(ops[i], i);
	assert_int_equal(sizeof(options), sizeof(old));
	memcpy(&options, &old, sizeof(options));
	assert_int_equal(flpipe_open(&fl, &options), 0);
	assert_int_equal(flpipe_barrier(fl), 75);
	assert_non_null(strstr(flpipe_error(fl), "group old: waited 0.01s for rank 0"));
	assert_string_equal(flpipe_version(), FL_VERSION);
	flpipe_close(fl);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_type_rule_and_length_reduces),
		cmocka_unit_test(bytes_are_broadcast_and_gathered),
		cmocka_unit_test(ranks_stay_in_step_after_a_disagreement),
		cmocka_unit_test(numbered_calls_outlast_a_server_that_keeps_dying),
		cmocka_unit_test(a_handle_reconnects_between_calls),
		cmocka_unit_test(a_latecomer_is_told_so),
		cmocka_unit_test(wrong_arguments_are_refused),
		cmocka_unit_test(a_failed_open_keeps_its_cause),
		cmocka_unit_test(the_binary_interface_stays),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
