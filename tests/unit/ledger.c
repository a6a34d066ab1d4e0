/* The ledger's promises: a release is charged once, the budget holds, and nothing starts afresh. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/output.h"
#include "keys/primitives.h"
#include "privacy/ledger.h"
#include "unit.h"

/* The budget allows two rounds of this noise at rate 1, and not three. */
#define EPSILON 3.0
#define DELTA 1e-5
#define NOISE 2.0

static const struct fl_ledger_mark unseen;
static struct fl_error error;
static struct fl_digest key; /* The noise key of the last charge. */
static struct fl_buffer sample, sample_key;

#define assert_refused(call, wanted, words)                                 \
	do {                                                                \
		assert_int_equal(call, wanted);                             \
		if (!strstr(error.message, words))                          \
			fail_msg("no \"%s\" in: %s", words, error.message); \
	} while (0)

static struct fl_ledger *open_ledger(void)
{
	struct fl_ledger *ledger;

	assert_ok(fl_ledger_open(&ledger, "ledger", EPSILON, DELTA, unseen, &error), &error);
	return ledger;
}

static enum fl_code try_open(struct fl_ledger_mark seen)
{
	struct fl_ledger *ledger;
	const enum fl_code code = fl_ledger_open(&ledger, "ledger", EPSILON, DELTA, seen, &error);

	assert_true((ledger != NULL) == (code == FL_OK));
	fl_ledger_close(ledger);
	return code;
}

static enum fl_code pay(struct fl_ledger *ledger, struct fl_charge charge, unsigned char release)
{
	key = (struct fl_digest){ 0 };
	return fl_ledger_charge(ledger, &charge, &(struct fl_digest){ { release } }, &key, &error);
}

static struct fl_charge round_of(uint32_t round)
{
	return (struct fl_charge){ "a run", 7, round, 1, NOISE };
}

static enum fl_code check(struct fl_ledger *ledger, struct fl_charge charge)
{
	return fl_ledger_check(ledger, &charge, &error);
}

static size_t count_charges(void)
{
	struct fl_buffer lines = { 0 };
	size_t count = 0;

	assert_ok(fl_ledger_describe("ledger", true, &lines, &error), &error);
	for (size_t i = 0; i < lines.size; i++)
		count += lines.data[i] == '\n';
	fl_buffer_free(&lines);
	return count;
}

static struct fl_buffer contents_of(const char *path)
{
	struct fl_buffer contents = { 0 };

	assert_ok(fl_read_file(path, 1 << 20, &contents, &error), &error);
	return contents;
}

static void put_file(const char *path, const char *bytes, size_t size)
{
	assert_ok(fl_write_file(path, bytes, size, FL_OUTPUT_NO_SYNC, &error), &error);
}

static int remove_files(void **unused)
{
	unlink("ledger");
	unlink("ledger.key");
	unlink("ledger.key.new");
	return 0;
}

static void a_repeated_release_is_free_and_gets_the_same_key(void **unused)
{
	struct fl_ledger *first = open_ledger(), *second = open_ledger();

	assert_ok(pay(first, round_of(1), 1), &error);

	const struct fl_digest wanted = key;

	assert_ok(pay(first, round_of(2), 1), &error);
	assert_ok(check(second, round_of(1)), &error);
	assert_ok(pay(second, round_of(1), 1), &error);
	assert_memory_equal(&key, &wanted, sizeof(key));
	assert_int_equal(count_charges(), 2);
	fl_ledger_close(first);
	fl_ledger_close(second);
}

static void any_change_is_a_new_charge_with_a_new_key(void **unused)
{
	const struct fl_charge charges[] = {
		{ "r", 7, 1, 1, 50 }, { "r", 7, 1, 1, 50 }, { "r", 8, 1, 1, 50 },
		{ "r", 7, 2, 1, 50 }, { "r", 7, 1, 1, 51 }, { "r", 7, 1, 0.5, 50 },
	};
	struct fl_digest keys[FL_COUNT(charges)];
	struct fl_ledger *ledger = open_ledger();

	for (size_t i = 0; i < FL_COUNT(charges); i++) {
		const double spent = fl_ledger_spent(ledger);

		assert_ok(pay(ledger, charges[i], i == 1), &error);
		assert_true(fl_ledger_spent(ledger) > spent);
		keys[i] = key;
		for (size_t j = 0; j < i; j++)
			assert_memory_not_equal(&key, &keys[j], sizeof(key));
	}
	assert_int_equal(count_charges(), FL_COUNT(charges));
	fl_ledger_close(ledger);

	remove_files(NULL);
	ledger = open_ledger();
	assert_ok(pay(ledger, charges[0], 0), &error);
	assert_memory_not_equal(&key, &keys[0], sizeof(key));
	fl_ledger_close(ledger);
}

static void over_budget_nothing_is_stored_and_no_key_is_given(void **unused)
{
	struct fl_ledger *ledger = open_ledger(), *other = open_ledger();

	assert_ok(pay(ledger, round_of(1), 1), &error);
	assert_ok(check(ledger, round_of(3)), &error);
	assert_ok(pay(other, round_of(2), 1), &error); /* This makes the check above stale. */
	assert_refused(
		pay(ledger, round_of(3), 1), FL_EDENIED,
		"ledger: over budget: epsilon 2.943226 of 3 is spent, and one more round would");
	assert_memory_equal(&key, &(struct fl_digest){ 0 }, sizeof(key));
	assert_refused(check(ledger, round_of(3)), FL_EDENIED, "over budget");
	assert_refused(pay(ledger, round_of(2), 9), FL_EDENIED, "over budget");
	assert_refused(pay(ledger, (struct fl_charge){ "r", 7, 3, 1, NAN }, 1), FL_EUSAGE, "noise");
	assert_int_equal(count_charges(), 2);
	assert_ok(pay(ledger, (struct fl_charge){ "r", 7, 3, 1, 100 }, 1), &error);
	fl_ledger_close(ledger);
	fl_ledger_close(other);
}

static void calibrated_noise_pays_for_each_round_and_no_more(void **unused)
{
	struct fl_ledger *ledger = open_ledger();

	assert_ok(pay(ledger, round_of(0), 1), &error);

	struct fl_charge charge = { "r", 8, 1, 0.5, fl_ledger_calibrate(ledger, 0.5, 6) };
	const struct fl_charge less = { "r", 8, 1, 0.5, charge.noise - 0.001 };

	assert_int_equal(fl_ledger_affordable(ledger, &charge, 4), 4);
	assert_int_equal(fl_ledger_affordable(ledger, &less, 9), 5);
	for (; charge.round <= 6; charge.round++)
		assert_ok(pay(ledger, charge, 1), &error);
	assert_int_equal(pay(ledger, charge, 1), FL_EDENIED);
	assert_int_equal(fl_ledger_affordable(ledger, &charge, 3), 0);
	assert_true(isinf(fl_ledger_calibrate(ledger, 1, UINT32_MAX)));
	fl_ledger_close(ledger);
}

/* The children start when the pipe closes. They race to create the ledger, then for its budget. */
static void racing_processes_share_one_ledger_and_one_budget(void **unused)
{
	int gate[2], status, paid = 0, denied = 0;

	assert_int_equal(pipe(gate), 0);
	for (uint32_t round = 1; round <= 6; round++) {
		struct fl_ledger *ledger;
		char byte;

		if (fork() != 0)
			continue;
		close(gate[1]);
		if (read(gate[0], &byte, 1) != 0 ||
		    fl_ledger_open(&ledger, "ledger", EPSILON, DELTA, unseen, &error) != FL_OK)
			_exit(2);
		_exit(pay(ledger, round_of(round), 1));
	}
	close(gate[0]);
	close(gate[1]);
	while (wait(&status) > 0) {
		paid += status == 0;
		denied += WIFEXITED(status) && WEXITSTATUS(status) == FL_EDENIED;
	}
	assert_int_equal(paid, 2);
	assert_int_equal(denied, 4);
	assert_int_equal(count_charges(), 2);
}

static void a_torn_charge_does_not_count_and_is_cut_off(void **unused)
{
	put_file("ledger", sample.data, sample.size - 3);
	put_file("ledger.key", sample_key.data, sample_key.size);

	struct fl_ledger *ledger = open_ledger();
	struct stat status;

	assert_int_equal(count_charges(), 2);
	assert_ok(pay(ledger, (struct fl_charge){ "", 1, 1, 1, 9 }, 1), &error);
	assert_int_equal(count_charges(), 3);
	assert_int_equal(stat("ledger", &status), 0);
	assert_int_equal(status.st_size, fl_ledger_mark(ledger).end.offset);
	fl_ledger_close(ledger);
}

static void a_flipped_bit_is_damage(void **unused)
{
	put_file("ledger.key", sample_key.data, sample_key.size);
	for (size_t i = sample.size; i > 0; i -= i > 13 ? 13 : i) {
		sample.data[i - 1] ^= 1;
		put_file("ledger", sample.data, sample.size);
		sample.data[i - 1] ^= 1;
		assert_refused(try_open(unseen), FL_EDATA, "ledger:");
	}
}

static void an_older_copy_or_another_ledger_is_refused(void **unused)
{
	struct fl_ledger *ledger = open_ledger();
	struct fl_buffer older = contents_of("ledger");

	assert_ok(pay(ledger, round_of(1), 1), &error);

	const struct fl_ledger_mark seen = fl_ledger_mark(ledger);

	assert_ok(try_open(seen), &error);
	put_file("ledger", older.data, older.size);
	assert_refused(pay(ledger, round_of(2), 1), FL_EDATA, "older copy");
	assert_refused(try_open(seen), FL_EDATA, "older copy");

	/* The copy is still refused once it has grown as long as the ledger was. */
	struct fl_ledger *forgetful = open_ledger();

	assert_ok(pay(forgetful, round_of(2), 1), &error);
	assert_ok(pay(forgetful, round_of(3), 1), &error);
	assert_refused(check(ledger, round_of(1)), FL_EDATA, "older copy");
	assert_refused(fl_ledger_check_mark(forgetful, seen, &error), FL_EDATA, "older copy");
	fl_ledger_close(forgetful);

	remove_files(NULL);
	forgetful = open_ledger();
	assert_ok(fl_ledger_check_mark(forgetful, seen, &error), &error);
	assert_refused(try_open(seen), FL_EDATA, "not the ledger that was used before");
	fl_ledger_close(forgetful);
	fl_ledger_close(ledger);
	fl_buffer_free(&older);
}

static void another_budget_or_key_is_refused(void **unused)
{
	struct fl_ledger *ledger;
	struct stat status;

	assert_refused(fl_ledger_open(&ledger, "ledger", 1, 1, unseen, &error), FL_EUSAGE, "delta");
	assert_ok(try_open(unseen), &error);
	assert_int_equal(stat("ledger.key", &status), 0);
	assert_int_equal(status.st_mode & 0777, 0600);
	assert_refused(fl_ledger_open(&ledger, "ledger", 4, DELTA, unseen, &error), FL_EDATA,
		       "its budget is epsilon 3 at delta 1e-05, not 4 at 1e-05");
	assert_int_equal(fl_ledger_open(&ledger, "ledger", EPSILON, 0.1, unseen, &error), FL_EDATA);
	put_file("ledger.key", sample_key.data, sample_key.size);
	assert_refused(try_open(unseen), FL_EDATA, "ledger.key: not the key of ledger");
}

static void a_lost_ledger_or_key_is_never_a_fresh_start(void **unused)
{
	struct fl_ledger *ledger = open_ledger();

	assert_int_equal(rename("ledger.key", "aside"), 0);
	assert_refused(try_open(unseen), FL_ENOINPUT, "ledger.key: the ledger's key has gone");
	assert_refused(pay(ledger, round_of(1), 1), FL_ENOINPUT, "key has gone");
	assert_int_equal(rename("aside", "ledger.key"), 0);
	assert_int_equal(truncate("ledger", 0), 0);
	assert_refused(try_open(unseen), FL_ENOINPUT, "ledger: the ledger has gone");
	assert_int_equal(unlink("ledger"), 0);
	assert_refused(try_open(unseen), FL_ENOINPUT, "the ledger has gone");
	assert_refused(pay(ledger, round_of(1), 1), FL_ENOINPUT, "ledger: ");
	assert_int_equal(unlink("ledger.key"), 0);
	assert_refused(try_open(fl_ledger_mark(ledger)), FL_ENOINPUT, "the ledger has gone");
	assert_int_equal(access("ledger", F_OK), -1);
	fl_ledger_close(ledger);
}

/* A kill leaves the key under its waiting name, and none, some or all of the head. */
static void a_killed_creation_is_finished_or_begun_again(void **unused)
{
	const size_t head = (size_t)(strstr(sample.data, "@=charge") - sample.data);
	const size_t sizes[] = { 0, 5, head / 2, head - 1, head };

	for (size_t i = 0; i < FL_COUNT(sizes); i++) {
		remove_files(NULL);
		put_file("ledger", sample.data, sizes[i]);
		put_file("ledger.key.new", sample_key.data, sample_key.size);
		assert_ok(try_open(unseen), &error);
		assert_ok(try_open(unseen), &error);

		struct fl_buffer stored = contents_of("ledger.key");

		assert_int_equal(strcmp(stored.data, sample_key.data) == 0, sizes[i] == head);
		assert_int_equal(access("ledger.key.new", F_OK), -1);
		fl_buffer_free(&stored);
	}
}

/* Python's hmac module gave the expected key, from the formulas in fl-budget(1). */
static void a_ledger_of_version_1_keeps_its_tags_and_noise_keys(void **unused)
{
	char digits[FL_DIGEST_TEXT_SIZE];

	put_file("ledger", sample.data, sample.size);
	put_file("ledger.key", sample_key.data, sample_key.size);

	struct fl_ledger *ledger = open_ledger();

	assert_ok(pay(ledger, (struct fl_charge){ "", 0x0123456789abcdef, 2, 0.1, 2 }, 2), &error);
	assert_string_equal(fl_print_digest(digits, &key),
			    "86b4e8a77d9ce462d521c6b0a7a2c2858de6db8a5c4e41d0b211948c824a755d");
	assert_int_equal(count_charges(), 3);
	fl_ledger_close(ledger);
}

#define LEDGER_TEST(name) cmocka_unit_test_setup(name, remove_files)

int main(void)
{
	const struct CMUnitTest tests[] = {
		LEDGER_TEST(a_repeated_release_is_free_and_gets_the_same_key),
		LEDGER_TEST(any_change_is_a_new_charge_with_a_new_key),
		LEDGER_TEST(over_budget_nothing_is_stored_and_no_key_is_given),
		LEDGER_TEST(calibrated_noise_pays_for_each_round_and_no_more),
		LEDGER_TEST(racing_processes_share_one_ledger_and_one_budget),
		LEDGER_TEST(a_torn_charge_does_not_count_and_is_cut_off),
		LEDGER_TEST(a_flipped_bit_is_damage),
		LEDGER_TEST(an_older_copy_or_another_ledger_is_refused),
		LEDGER_TEST(another_budget_or_key_is_refused),
		LEDGER_TEST(a_lost_ledger_or_key_is_never_a_fresh_start),
		LEDGER_TEST(a_killed_creation_is_finished_or_begun_again),
		LEDGER_TEST(a_ledger_of_version_1_keeps_its_tags_and_noise_keys),
	};
	char folder[] = "/tmp/flpipe-ledger-XXXXXX";

	sample = contents_of("tests/data/formats/ledger-1");
	sample_key = contents_of("tests/data/formats/ledger-1.key");
	if (!mkdtemp(folder) || chdir(folder) != 0)
		return 1;

	const int failures = cmocka_run_group_tests(tests, NULL, NULL);

	return fl_remove_tree(folder, &error) != FL_OK || failures;
}
