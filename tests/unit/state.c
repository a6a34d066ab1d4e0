/* Properties of the log and its index, over seeded random histories. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "select/close.h"
#include "select/feedback.h"
#include "select/register.h"
#include "select/select.h"
#include "unit.h"

static struct fl_error error;
static struct fl_random dice;

static unsigned roll(unsigned sides)
{
	return (unsigned)fl_random_below(&dice, sides);
}

static enum fl_code register_some(struct fl_state *state, unsigned ids)
{
	struct fl_buffer rows = { 0 };

	for (unsigned i = 1 + roll(ids / 4); i > 0; i--) {
		fl_buffer_printf(&rows, "@=client id=c%u samples=%u", roll(ids), roll(900));
		if (roll(3) == 0)
			fl_buffer_printf(&rows, " compute=%u online=%s", roll(50),
					 roll(5) ? "yes" : "no");
		if (roll(9) == 0)
			fl_buffer_printf(&rows, " available=0-%u period=9 note=%0*d", roll(9),
					 (int)roll(40), 0);
		fl_put_end(&rows);
	}

	const enum fl_code code = fl_register(state, &rows, NULL, &error);

	fl_buffer_free(&rows);
	return code;
}

static enum fl_code play_round(struct fl_state *state, double time)
{
	static const char *const policies[] = { "policy=oort", "policy=round-robin",
						"policy=power-of-choice" };
	struct fl_select_options options = {
		.k = 1 + roll(20), .min = 1, .lease = roll(3), .time = time
	};
	const struct fl_close_options close = { .has_quorum = true, .fastest = roll(5) };
	struct fl_reports reports = { 0 };
	struct fl_round round, closed = { 0 };

	assert_ok(fl_assign(&options.assignments, policies[roll(3)], &error), &error);

	enum fl_code code = fl_select(state, &options, &round, NULL, &error);

	for (size_t i = 0; i < round.count; i++) {
		char loss[FL_NUMBER_SIZE];
		const struct fl_record record = { 3,
						  { { "id", round.members[i].id },
						    { "loss", fl_print_u64(loss, roll(9)) },
						    { "status", roll(5) ? "ok" : "failed" } } };

		if (roll(4) && code == FL_OK)
			code = fl_reports_add(&reports, &record, "test", &error);
	}
	if (code == FL_OK)
		code = fl_feedback(state, &reports, time, &error);
	if (code == FL_OK && roll(4))
		code = fl_round_close(state, round.number, &close, time, &closed, &error);
	fl_reports_free(&reports);
	fl_round_free(&round);
	fl_round_free(&closed);
	return code == FL_ELATER ? FL_OK : code;
}

static void change_somehow(struct fl_state *state, unsigned ids, double time)
{
	const unsigned kind = roll(8);
	char id[16];

	snprintf(id, sizeof(id), "c%u", roll(ids));
	assert_ok(fl_state_begin(state, FL_STATE_CREATE, &error), &error);
	assert_ok(kind == 0 ? fl_remove(state, id, &error) :
		  kind == 1 ? fl_release(state, id, &error) :
		  kind == 2 ? fl_state_note(state, id, roll(2) ? "a=1" : "a=22 b=3", &error) :
		  kind <= 4 ? register_some(state, ids) :
			      play_round(state, time),
		  &error);
	if (roll(10))
		assert_ok(fl_state_commit(state, &error), &error);
	else
		fl_state_abort(state);
}

static void harm_index(void)
{
	const int fd = open("state.idx", O_RDWR);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) != 0)
		return;
	for (unsigned i = 0; i < 3; i++)
		assert_int_equal(pwrite(fd, "\x55", 1, roll((unsigned)status.st_size)), 1);
	close(fd);
}

/* Every answer comes from the tables, so equal tables are equal answers. */
static void assert_same_tables(struct fl_state *a, struct fl_state *b)
{
	assert_ok(fl_state_read_whole(a, &error), &error);
	assert_ok(fl_state_read_whole(b, &error), &error);
	for (size_t i = 0; i < FL_COLUMN_COUNT; i++) {
		const struct fl_array *x = &a->tables.columns[i], *y = &b->tables.columns[i];

		assert_int_equal(x->size, y->size);
		assert_true(x->size == 0 || memcmp(x->data, y->data, x->size) == 0);
	}
}

static void assert_same_files(const char *a, const char *b)
{
	struct fl_buffer x = { 0 }, y = { 0 };

	assert_ok(fl_read_file(a, SIZE_MAX / 2, &x, &error), &error);
	assert_ok(fl_read_file(b, SIZE_MAX / 2, &y, &error), &error);
	assert_string_equal(fl_buffer_text(&x), fl_buffer_text(&y));
	fl_buffer_free(&x);
	fl_buffer_free(&y);
}

/* Apply one history twice: through fresh handles whose index keeps being damaged, and through one
 * lasting handle without an index. */
static void the_index_changes_no_answer(void **unused)
{
	for (unsigned seed = 0; seed < 6; seed++) {
		struct fl_state *plain =
			fl_state_new("plain", FL_STATE_NO_SYNC | FL_STATE_NO_INDEX);
		const unsigned ids = 8U << (2 * (seed % 5));
		unsigned mapped = 0;

		unlink("state");
		unlink("plain");
		for (unsigned step = 0; step < 120; step++) {
			struct fl_state *indexed = fl_state_new("state", FL_STATE_NO_SYNC);

			dice = fl_random_stream(seed, step);
			change_somehow(plain, ids, step);
			dice = fl_random_stream(seed, step);
			change_somehow(indexed, ids, step);
			mapped += indexed->index.map != NULL;
			if (roll(8) == 0)
				assert_same_tables(indexed, plain);
			fl_state_free(indexed);
			if (roll(4) == 0)
				harm_index();
			if (roll(20) == 0)
				unlink("state.idx");
		}
		assert_true(mapped > 80);
		assert_same_files("state", "plain");
		fl_state_free(plain);
	}
}

static struct fl_buffer short_history(void)
{
	struct fl_state *state = fl_state_new("whole", FL_STATE_NO_SYNC);
	struct fl_buffer log = { 0 };

	unlink("whole");
	dice = fl_random_stream(1, 1);
	for (unsigned step = 0; log.size < 1500; step++) {
		change_somehow(state, 12, step);
		fl_buffer_resize(&log, 0);
		assert_ok(fl_read_file("whole", 1 << 20, &log, &error), &error);
	}
	fl_state_free(state);
	return log;
}

static void overwrite(const char *path, const char *bytes, size_t size)
{
	const int fd = open(path, O_WRONLY | O_CREAT, 0600);

	assert_int_equal(write(fd, bytes, size), size);
	assert_int_equal(ftruncate(fd, (off_t)size), 0);
	close(fd);
}

static void a_log_cut_at_any_byte_opens_as_its_last_whole_batch(void **unused)
{
	struct fl_buffer log = short_history();
	size_t whole = 0;

	for (size_t size = 0; size <= log.size; size++) {
		struct fl_state *cut = fl_state_new("cut", FL_STATE_NO_SYNC);
		struct fl_state *batches = fl_state_new("batches", FL_STATE_NO_INDEX);

		if (size >= FL_LOG_COMMIT_SIZE &&
		    strncmp(log.data + size - FL_LOG_COMMIT_SIZE, "@=commit", 8) == 0)
			whole = size;
		overwrite("cut", log.data, size);
		overwrite("batches", log.data, whole);
		assert_same_tables(cut, batches);
		assert_int_equal(cut->log.end.offset, whole);
		assert_ok(fl_state_begin(cut, FL_STATE_WRITE, &error), &error);
		assert_same_files("cut", "batches");
		fl_state_free(cut);
		fl_state_free(batches);
	}
	assert_int_equal(whole, log.size);
	fl_buffer_free(&log);
}

static void a_flipped_bit_in_any_byte_is_damage(void **unused)
{
	struct fl_buffer log = short_history();

	for (size_t at = 0; at < log.size; at++) {
		struct fl_state *state = fl_state_new("flipped", FL_STATE_NO_INDEX);
		const char byte = log.data[at];

		log.data[at] = (char)(byte ^ 1 << roll(8));
		overwrite("flipped", log.data, log.size);
		if (fl_state_read_whole(state, &error) != FL_EDATA)
			fail_msg("byte %zu went unnoticed", at);
		log.data[at] = byte;
		fl_state_free(state);
	}
	fl_buffer_free(&log);
}

static void harm_to_both_index_and_log_is_an_error(void **unused)
{
	struct fl_buffer log = short_history(), index = { 0 };
	struct fl_state *state = fl_state_new("both", 0);

	overwrite("both", log.data, log.size);
	assert_ok(fl_state_read_whole(state, &error), &error);
	fl_state_free(state);
	assert_ok(fl_read_file("both.idx", 1 << 20, &index, &error), &error);
	memset(index.data + 2 * FL_PAGE, 0xff, index.size - 2 * FL_PAGE);
	overwrite("both.idx", index.data, index.size);

	state = fl_state_new("both", 0);
	assert_ok(fl_state_begin(state, FL_STATE_WRITE, &error), &error);
	log.data[30] ^= 1;
	overwrite("both", log.data, log.size);
	assert_int_equal(fl_state_end(state, play_round(state, 0), &error), FL_EDATA);
	assert_non_null(strstr(error.message, "damaged"));
	fl_state_free(state);
	fl_buffer_free(&log);
	fl_buffer_free(&index);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_index_changes_no_answer),
		cmocka_unit_test(a_log_cut_at_any_byte_opens_as_its_last_whole_batch),
		cmocka_unit_test(a_flipped_bit_in_any_byte_is_damage),
		cmocka_unit_test(harm_to_both_index_and_log_is_an_error),
	};
	char folder[] = "/tmp/flpipe-state-XXXXXX";

	if (!mkdtemp(folder) || chdir(folder) != 0)
		return 1;

	const int failures = cmocka_run_group_tests(tests, NULL, NULL);

	return fl_remove_tree(folder, &error) != FL_OK || failures;
}
