#include "keys/seal.h"

#include <sys/mman.h>

#include "base/memory.h"
#include "base/random.h"
#include "kits.h"

#define HEADER 2048
#define CHUNK (256 << 10)
#define TAG 16

static struct fl_kit a, b, c, stranger;
static char samples[4096];
static struct fl_error err;

/* Seal to `card`, or open if that is NULL. *bytes becomes what was written. */
static enum fl_code convert(struct fl_buffer *bytes, const struct fl_kit *kit, const char *peer,
			    const char *context, const char *card)
{
	struct fl_seal seal = { kit,  peer, context, memfd_create("in", 0), memfd_create("out", 0),
				"in", "out" };
	enum fl_code code;
	struct fl_error io;
	size_t size;

	assert_ok(fl_pwrite_all(seal.from, "in", bytes->data, bytes->size, 0, &io), &io);
	code = card ? fl_seal(&seal, card, &err) : fl_unseal(&seal, &err);
	size = (size_t)lseek(seal.to, 0, SEEK_CUR);
	fl_buffer_free(bytes);
	assert_ok(fl_pread_all(seal.to, "out", fl_buffer_reserve(bytes, size), size, 0, &io), &io);
	fl_buffer_resize(bytes, size);
	fl_close(&seal.from);
	fl_close(&seal.to);
	return code;
}

static struct fl_buffer model(size_t size)
{
	struct fl_buffer bytes = { 0 };

	while (bytes.size <= size)
		fl_buffer_printf(&bytes, "weights %zu ", bytes.size);
	fl_buffer_resize(&bytes, size);
	return bytes;
}

static struct fl_buffer sealed_for_b(const struct fl_kit *sender, size_t size)
{
	struct fl_buffer bytes = model(size);
	char *card = fl_card_of(b.certificate);

	assert_ok(convert(&bytes, sender, "b", "round=1", card), &err);
	free(card);
	return bytes;
}

static void expect_refusal(struct fl_buffer bytes, const struct fl_kit *kit, const char *peer,
			   const char *context, enum fl_code code, const char *words)
{
	assert_int_equal(convert(&bytes, kit, peer, context, NULL), code);
	assert_says(&err, code, words);
	fl_buffer_free(&bytes);
}

static void any_length_comes_back_and_shows_nothing(void **state)
{
	const size_t sizes[] = { 0, 1, CHUNK - 1, CHUNK, CHUNK + 1, 3 * CHUNK };

	for (size_t i = 0; i < FL_COUNT(sizes); i++) {
		struct fl_buffer plain = model(sizes[i]), bytes = sealed_for_b(&a, sizes[i]);

		assert_null(memmem(bytes.data, bytes.size, "weights", 7));
		assert_ok(convert(&bytes, &b, "a", "round=1", NULL), &err);
		assert_int_equal(bytes.size, plain.size);
		assert_memory_equal(bytes.data, plain.data, plain.size);
		fl_buffer_free(&plain);
		fl_buffer_free(&bytes);
	}
}

static void only_its_recipient_opens_it_in_its_context(void **state)
{
	expect_refusal(sealed_for_b(&a, 9), &c, "a", "round=1", FL_EDATA, "a did not seal it");
	expect_refusal(sealed_for_b(&a, 9), &b, "a", "round=2", FL_EDATA, "for round=2");
	expect_refusal(sealed_for_b(&c, 9), &b, "a", "round=1", FL_EDENIED, "of c, not of a");
}

static void both_ends_must_be_of_the_ca(void **state)
{
	struct fl_kit forger = stranger;
	struct fl_buffer bytes = model(9);
	char *card = fl_card_of(stranger.certificate);

	assert_int_equal(convert(&bytes, &a, "stranger", "", card), FL_EDENIED);
	assert_int_equal(bytes.size, 0);
	forger.authority = a.authority;
	expect_refusal(sealed_for_b(&forger, 9), &b, "stranger", "round=1", FL_EDENIED,
		       "another CA");
	forger.certificate = a.certificate;
	expect_refusal(sealed_for_b(&forger, 9), &b, "a", "round=1", FL_EDATA, "a did not seal it");
	fl_buffer_free(&bytes);
	free(card);
}

static void a_flipped_bit_never_changes_what_comes_out(void **state)
{
	struct fl_buffer plain = model(100), sealed = sealed_for_b(&a, plain.size);
	struct fl_random random = fl_random_stream(7, 0);

	for (size_t place = 0; place < sealed.size; place += 1 + fl_random_below(&random, 12)) {
		struct fl_buffer bytes = { 0 };

		fl_buffer_add(&bytes, sealed.data, sealed.size);
		((unsigned char *)bytes.data)[place] ^= 1U << fl_random_below(&random, 8);
		if (convert(&bytes, &b, "a", "round=1", NULL) == FL_OK) {
			assert_true(place < HEADER); /* Such as a spare bit of base64. */
			assert_string_equal(bytes.data, plain.data);
		} else {
			assert_int_equal(bytes.size, 0);
		}
		fl_buffer_free(&bytes);
	}
	fl_buffer_free(&plain);
	fl_buffer_free(&sealed);
}

static void chunks_cannot_be_dropped_moved_or_added(void **state)
{
	const size_t ends[] = { HEADER, HEADER + CHUNK + TAG,
				HEADER + 2 * (CHUNK + TAG) + TAG - 1 };
	struct fl_buffer bytes;

	for (size_t i = 0; i < FL_COUNT(ends); i++) {
		bytes = sealed_for_b(&a, 2 * CHUNK);
		fl_buffer_resize(&bytes, ends[i]);
		expect_refusal(bytes, &b, "a", "round=1", FL_EDATA, "in: altered or cut short");
	}
	bytes = sealed_for_b(&a, 2 * CHUNK);
	memcpy(bytes.data + HEADER + CHUNK + TAG, bytes.data + HEADER, CHUNK + TAG);
	expect_refusal(bytes, &b, "a", "round=1", FL_EDATA, "altered");
	bytes = sealed_for_b(&a, 9);
	fl_buffer_add_byte(&bytes, 0);
	expect_refusal(bytes, &b, "a", "round=1", FL_EDATA, "altered");
}

static void the_sample_opens_and_a_newer_version_is_refused(void **state)
{
	char *kit_path = fl_format("%s/site-1.kit", samples);
	char *path = fl_format("%s/message-1.sealed", samples);
	struct fl_buffer bytes = { 0 };
	struct fl_kit kit;

	assert_ok(fl_kit_load(&kit, kit_path, &err), &err);
	assert_ok(fl_read_file(path, 1 << 20, &bytes, &err), &err);
	assert_ok(convert(&bytes, &kit, "sample", "round=1", NULL), &err);
	assert_string_equal(bytes.data, "1 2 3\n");
	fl_buffer_free(&bytes);
	bytes = sealed_for_b(&a, 9);
	bytes.data[strlen("format=flpipe-sealed version=")] = '2';
	expect_refusal(bytes, &b, "a", "round=1", FL_EDATA, "version 2 of flpipe-sealed");
	fl_kit_free(&kit);
	free(kit_path);
	free(path);
}

static void load(struct fl_kit *kit, const char *ca, const char *name)
{
	char *path = fl_format("%s.kit", name);

	issue(ca, name, FL_ROLE_SITE, FL_DAY);
	assert_ok(fl_kit_load(kit, path, &err), &err);
	free(path);
}

static int load_kits(void **state)
{
	if (!realpath("tests/data/formats", samples) || enter_kits_folder(state))
		return 1;
	load(&a, "ca", "a");
	load(&b, "ca", "b");
	load(&c, "ca", "c");
	load(&stranger, "other", "stranger");
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_length_comes_back_and_shows_nothing),
		cmocka_unit_test(only_its_recipient_opens_it_in_its_context),
		cmocka_unit_test(both_ends_must_be_of_the_ca),
		cmocka_unit_test(a_flipped_bit_never_changes_what_comes_out),
		cmocka_unit_test(chunks_cannot_be_dropped_moved_or_added),
		cmocka_unit_test(the_sample_opens_and_a_newer_version_is_refused),
	};

	return cmocka_run_group_tests(tests, load_kits, remove_kits_folder);
}
