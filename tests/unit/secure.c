/* The secure protocol, against a coordinator that cheats. A site is opened from its file for each
 * message, so every check here also holds across a restart. */
#include "base/memory.h"
#include "keys/pem.h"
#include "keys/seal.h"
#include "kits.h"
#include "privacy/secure_site.h"

#define SITES 7
#define THRESHOLD 5
#define ALL ((1U << SITES) - 1)

static const char *const ids[SITES] = { "a", "b", "c", "d", "e", "f", "g" };
static struct fl_kit kits[SITES + 1]; /* The last is an admin's. */
static struct fl_transcript transcript;
static struct fl_error err;
static size_t min_sites;
static char *letter; /* The last that a site gave. */
static uint64_t sum; /* Of the masks of the boxes, at their first word. */
static char samples[4096];

static void plan(struct fl_transcript *into, const char *fields, size_t count, size_t last_kit)
{
	struct fl_plan_site sites[SITES];
	struct fl_buffer text = { 0 }, line = { 0 };

	for (size_t i = 0; i < count; i++)
		sites[i] = (struct fl_plan_site){
			ids[i], fl_card_of(kits[i + 1 < count ? i : last_kit].certificate)
		};
	fl_mask_plan_put(&text, fields, sites, count);
	fl_put(&line, "plan", text.data);
	fl_transcript_free(into);
	assert_ok(fl_transcript_read(into, line.data, false, &err), &err);
	for (size_t i = 0; i < count; i++)
		free((char *)sites[i].card);
	fl_buffer_free(&text);
	fl_buffer_free(&line);
}

static int begin(void **state)
{
	for (size_t i = 0; i < SITES; i++)
		unlink(ids[i]);
	min_sites = FL_MIN_SITES;
	sum = 0;
	plan(&transcript, "round=2 attempt=1 base=1 threshold=5", SITES, SITES - 1);
	return 0;
}

static void make_box(struct fl_secure_site *site)
{
	struct fl_masks masks = { 0 };

	assert_ok(fl_secure_site_add_masks(site, &masks, &err), &err);
	fl_masks_apply(&masks, &sum, 1);
	fl_masks_free(&masks);
	assert_ok(fl_secure_site_note_box(site, "Ym94", &err), &err);
}

static enum fl_code send(size_t i, unsigned step, const char *message)
{
	struct fl_secure_site site = { fl_strdup(ids[i]), &kits[i], min_sites };

	assert_ok(fl_secure_site_open(&site, &err), &err);

	const enum fl_code code = fl_secure_site_answer(&site, step, message, &err);

	if (code == FL_OK && !site.letters[step])
		make_box(&site);
	free(letter);
	letter = code == FL_OK ? fl_strdup(site.letters[step]) : NULL;
	fl_secure_site_close(&site);
	return code;
}

/* Send the message that `from` has for the site. */
static enum fl_code ask(size_t i, unsigned step, const struct fl_transcript *from)
{
	struct fl_buffer message = { 0 };

	fl_transcript_put_message(&message, from, step, i);

	const enum fl_code code = send(i, step, message.data);

	fl_buffer_free(&message);
	return code;
}

/* Take a step with the sites that have a bit in `sites`. Each is asked twice, for the same letter.
 */
static void take_step(unsigned sites)
{
	for (size_t i = 0; i < SITES; i++)
		if (sites >> i & 1) {
			assert_ok(ask(i, transcript.lists, &transcript), &err);

			char *first = fl_strdup(letter);

			assert_ok(ask(i, transcript.lists, &transcript), &err);
			assert_string_equal(letter, first);
			free(first);
			assert_ok(fl_transcript_accept(&transcript, i, letter, &err), &err);
		}
	transcript.lists++;
}

static void take_steps(unsigned count)
{
	while (transcript.lists < count)
		take_step(ALL);
}

static void refuses(enum fl_code code, enum fl_code wanted, const char *words)
{
	assert_int_equal(code, wanted);
	assert_says(&err, wanted, words);
	assert_null(letter);
}

/* What is left of the masks in the sum, or 1 if the coordinator refuses to unmask. */
static uint64_t residue(void)
{
	struct fl_masks masks = { 0 };
	uint64_t rest = sum;

	if (fl_transcript_unmask(&transcript, &masks, &err) == FL_OK)
		fl_masks_apply(&masks, &rest, 1);
	else
		rest = 1;
	fl_masks_free(&masks);
	return rest;
}

static void masks_cancel_whoever_drops_out_at_whichever_step(void **state)
{
	struct fl_random random = fl_random_stream(17, 0);

	for (unsigned first = 0; first < FL_SECURE_STEPS; first++) {
		const unsigned second = (unsigned)fl_random_below(&random, FL_SECURE_STEPS);
		unsigned left = ALL;

		begin(state);
		for (unsigned step = 0; step < FL_SECURE_STEPS; step++) {
			if (step == first)
				left &= ~(1U << fl_random_below(&random, SITES));
			if (step == second)
				left &= ~(1U << fl_random_below(&random, SITES));
			take_step(left);
		}
		assert_true(sum != 0);
		assert_int_equal(residue(), 0);
	}
}

static void a_wrong_share_of_a_key_or_a_seed_is_found(void **state)
{
	take_steps(FL_SECURE_BOX);
	while (transcript.lists < FL_SECURE_STEPS)
		take_step(ALL >> 1);

	struct fl_digest *shares = (void *)transcript.letters[FL_SECURE_REVEAL][2].data;

	shares[0].bytes[31] ^= 1;
	assert_true(residue() > 1);
	shares[SITES - 1].bytes[31] ^= 1;
	assert_int_equal(residue(), 1);
	assert_says(&err, FL_EDATA, "a revealed share of the key of g is wrong");
}

static void a_site_votes_once_in_a_round(void **state)
{
	take_steps(FL_SECURE_REVEAL);
	fl_buffer_free(&transcript.letters[FL_SECURE_BOX][3]);
	refuses(ask(0, FL_SECURE_VOTE, &transcript), FL_EDENIED, "another list for the box");
	plan(&transcript, "round=2 attempt=2 base=1 threshold=5", SITES, SITES - 1);
	refuses(ask(0, FL_SECURE_KEYS, &transcript), FL_EDENIED, "has voted in round 2");

	struct fl_secure_site site = { fl_strdup("a"), &kits[0] };

	assert_ok(fl_secure_site_open(&site, &err), &err);
	assert_non_null(site.letters[FL_SECURE_VOTE]);
	assert_ok(fl_secure_site_erase(&site, &err), &err);
	fl_secure_site_close(&site);
	refuses(ask(0, FL_SECURE_KEYS, &transcript), FL_EDENIED, "has voted in round 2");
	plan(&transcript, "round=3 attempt=1 base=1 threshold=5", SITES, SITES - 1);
	assert_ok(ask(0, FL_SECURE_KEYS, &transcript), &err);
}

static void a_new_attempt_has_new_keys_and_ends_the_old_one(void **state)
{
	static struct fl_transcript second;

	take_steps(FL_SECURE_VOTE);
	plan(&second, "round=2 attempt=2 base=1 threshold=5", SITES, SITES - 1);
	assert_ok(ask(0, FL_SECURE_KEYS, &second), &err);
	assert_ok(fl_transcript_accept(&second, 0, letter, &err), &err);
	assert_memory_not_equal(&fl_transcript_keys(&second, 0)->mask,
				&fl_transcript_keys(&transcript, 0)->mask,
				sizeof(struct fl_curve_point));
	refuses(ask(0, FL_SECURE_VOTE, &transcript), FL_EDENIED, "no record of sending its box");
	fl_transcript_free(&second);
}

static void a_site_that_saw_another_base_or_roster_goes_no_further(void **state)
{
	static struct fl_transcript other;

	for (size_t count = SITES - 1; count <= SITES; count++) {
		begin(state);
		take_step(ALL - 1);
		plan(&other,
		     count == SITES ? "round=2 attempt=1 base=2 threshold=5" :
				      "round=2 attempt=1 base=1 threshold=5",
		     count, count - 1);
		assert_ok(ask(0, FL_SECURE_KEYS, &other), &err);
		assert_ok(fl_transcript_accept(&other, 0, letter, &err), &err);
		fl_buffer_add(&transcript.letters[0][0], other.letters[0][0].data,
			      other.letters[0][0].size);
		refuses(ask(0, FL_SECURE_SHARES, &transcript), FL_EDATA,
			"the keys of b: altered, or made for another plan");
		refuses(ask(1, FL_SECURE_SHARES, &transcript), FL_EDATA, "the keys of a: altered");
	}
	fl_transcript_free(&other);
}

static void nothing_is_revealed_without_enough_votes_on_the_same_list(void **state)
{
	struct fl_buffer *const votes = transcript.letters[FL_SECURE_VOTE],
				*const boxes = transcript.letters[FL_SECURE_BOX];
	struct fl_buffer message = { 0 };

	take_steps(FL_SECURE_VOTE);
	take_step((1U << (THRESHOLD - 1)) - 1);
	refuses(ask(0, FL_SECURE_REVEAL, &transcript), FL_EDATA, "short of the threshold of 5");

	transcript.lists--;
	fl_transcript_put_message(&message, &transcript, FL_SECURE_REVEAL, 0);
	fl_transcript_put_message(&message, &transcript, FL_SECURE_REVEAL, 0);
	fl_buffer_add_text(&message, "list=3\n");
	refuses(send(0, FL_SECURE_REVEAL, message.data), FL_EDATA, "a list has a twice");
	fl_buffer_free(&message);

	fl_buffer_free(&boxes[SITES - 1]);
	take_step(1U << (THRESHOLD - 1));
	refuses(ask(0, FL_SECURE_REVEAL, &transcript), FL_EDATA, "the vote of e: altered");
	fl_buffer_resize(&votes[4], 0);
	fl_buffer_add(&votes[4], votes[0].data, votes[0].size);
	refuses(ask(0, FL_SECURE_REVEAL, &transcript), FL_EDATA, "the vote of e: altered");
}

static void a_list_must_hold_the_site_and_lie_within_the_one_before(void **state)
{
	struct fl_buffer *const shares = transcript.letters[FL_SECURE_SHARES];

	take_step(ALL);
	take_step(ALL >> 1);
	assert_ok(ask(SITES - 1, FL_SECURE_SHARES, &transcript), &err);
	refuses(ask(SITES - 1, FL_SECURE_BOX, &transcript), FL_EDATA, "the list lacks this site");
	shares[1].data[20] ^= 1;
	refuses(ask(0, FL_SECURE_BOX, &transcript), FL_EDATA, "the shares from b are altered");
	memcpy(shares[1].data, shares[0].data + sizeof(struct fl_sealed_shares),
	       sizeof(struct fl_sealed_shares));
	refuses(ask(0, FL_SECURE_BOX, &transcript), FL_EDATA, "the shares from b are altered");
	take_step((ALL >> 1) - 1);
	fl_buffer_add_text(&transcript.letters[FL_SECURE_BOX][SITES - 1], "box");
	refuses(ask(1, FL_SECURE_VOTE, &transcript), FL_EDATA,
		"a site that the one before it lacks");
}

static void a_low_threshold_or_a_false_site_gets_no_keys(void **state)
{
	struct fl_buffer message = { 0 };

	fl_transcript_put_message(&message, &transcript, FL_SECURE_KEYS, 0);
	strstr(message.data, "threshold=5")[strlen("threshold=")] = '4';
	refuses(send(0, FL_SECURE_KEYS, message.data), FL_EDATA,
		"threshold 4 is too low for 7 sites");
	fl_buffer_free(&message);
	min_sites = THRESHOLD + 1;
	refuses(ask(0, FL_SECURE_KEYS, &transcript), FL_EDENIED, "--min-sites here is 6");
	min_sites = THRESHOLD;
	plan(&transcript, "round=2 threshold=5", SITES, SITES);
	refuses(ask(0, FL_SECURE_KEYS, &transcript), FL_EDENIED,
		"g shows the certificate of the admin");
	plan(&transcript, "round=2 threshold=5", SITES, 1);
	refuses(ask(0, FL_SECURE_KEYS, &transcript), FL_EDENIED,
		"g shows the certificate of the site b");
	assert_int_equal(access("a", F_OK), -1);
}

static void any_threshold_of_shares_give_the_secret_and_fewer_do_not(void **state)
{
	struct fl_random random = fl_random_stream(5, 0);

	for (size_t count = 2; count <= FL_SECURE_SITES_MAX; count *= 2) {
		const struct fl_digest secret = fl_scalar_random(), *held[FL_SECURE_SITES_MAX];
		const size_t threshold = fl_least_threshold(count);
		struct fl_digest shares[FL_SECURE_SITES_MAX], got;
		size_t places[FL_SECURE_SITES_MAX], taken = 0;

		fl_shamir_split(&secret, threshold, shares, count);
		for (size_t i = 0; i < count; i++)
			if (fl_random_below(&random, count - i) < threshold - taken) {
				held[taken] = &shares[i];
				places[taken++] = i;
			}
		fl_shamir_combine(places, held, threshold, &got, 1);
		assert_memory_equal(&got, &secret, sizeof(got));
		fl_shamir_combine(places, held, threshold - 1, &got, 1);
		assert_memory_not_equal(&got, &secret, sizeof(got));
	}
}

/* The sample is site a's file, after its vote, and the coordinator's transcript of the same round.
 */
static void stored_secrets_of_version_1_reveal_what_they_did(void **state)
{
	char *path = fl_format("%s/transcript-1", samples),
	     *copied = fl_format("%s/secrets-1", samples);
	struct fl_buffer text = { 0 };

	assert_ok(fl_read_file(path, 1 << 20, &text, &err), &err);
	assert_ok(fl_copy_file(copied, "a", "a", &err), &err);
	fl_transcript_free(&transcript);
	assert_ok(fl_transcript_read(&transcript, strchr(text.data, '\n') + 1, false, &err), &err);
	assert_ok(ask(0, FL_SECURE_REVEAL, &transcript), &err);
	assert_non_null(strstr(text.data, letter));
	fl_buffer_free(&text);
	free(copied);
	free(path);
}

static int issue_kits(void **state)
{
	if (!realpath("tests/data/formats", samples) || enter_kits_folder(state))
		return 1;
	for (size_t i = 0; i <= SITES; i++) {
		char *path = fl_format("%s.kit", i < SITES ? ids[i] : "lead");

		issue("ca", i < SITES ? ids[i] : "lead", i < SITES ? FL_ROLE_SITE : FL_ROLE_ADMIN,
		      FL_DAY);
		assert_ok(fl_kit_load(&kits[i], path, &err), &err);
		free(path);
	}
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(masks_cancel_whoever_drops_out_at_whichever_step),
		cmocka_unit_test_setup(a_wrong_share_of_a_key_or_a_seed_is_found, begin),
		cmocka_unit_test_setup(a_site_votes_once_in_a_round, begin),
		cmocka_unit_test_setup(a_new_attempt_has_new_keys_and_ends_the_old_one, begin),
		cmocka_unit_test(a_site_that_saw_another_base_or_roster_goes_no_further),
		cmocka_unit_test_setup(nothing_is_revealed_without_enough_votes_on_the_same_list,
				       begin),
		cmocka_unit_test_setup(a_list_must_hold_the_site_and_lie_within_the_one_before,
				       begin),
		cmocka_unit_test_setup(a_low_threshold_or_a_false_site_gets_no_keys, begin),
		cmocka_unit_test(any_threshold_of_shares_give_the_secret_and_fewer_do_not),
		cmocka_unit_test_setup(stored_secrets_of_version_1_reveal_what_they_did, begin),
	};

	return cmocka_run_group_tests(tests, issue_kits, remove_kits_folder);
}
