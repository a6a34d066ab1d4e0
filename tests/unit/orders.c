/* What a site takes from the network: orders, and the envelopes of private runs. */
#include "flow/mailbox/orders.h"

#include <sys/mman.h>

#include "base/memory.h"
#include "base/random.h"
#include "kits.h"

static struct fl_kit kits[3];
static const char *const names[] = { "a", "b", "c" };
static char samples[4096];
static struct fl_error err;
static struct fl_orders held; /* The groups' keys that whoever opens an envelope has. */

static struct fl_buffer some_orders(void)
{
	const struct fl_task_input inputs[] = { { fl_label_of(1, 0, ".npz"), NULL, 1 },
						{ fl_label_of(2, 3, "/"), "St. Mary's", 0.5 } };
	const struct fl_task task = { .name = { 3, 1, 2 },
				      .action = FL_REDUCE,
				      .site = "a b",
				      .audience = FL_FOR_ALL,
				      .recipe = "op=median",
				      .inputs = inputs,
				      .input_count = 2 };
	struct fl_orders orders = { fl_strdup("run"), 7, 99, fl_label_of(5, 0, ".pt") };
	struct fl_finished_task finished = { { { 2, 0, 1 } }, FL_FOR_AGGREGATORS, .is_sent = true };
	struct fl_buffer text = { 0 };

	fl_result_fail(&finished.result, FL_FAILED, "it said \"no\"");
	fl_orders_add_party(&orders, (struct fl_addressee){ "lead", "Y2FyZA==" }, 5);
	fl_orders_add_party(&orders, (struct fl_addressee){ "group", "a2V5", true }, 2);
	fl_orders_add_key(&orders, &(struct fl_group_key){ "group", "a b", "c2VhbA==" });
	fl_orders_add_task(&orders, fl_task_copy(&task));
	fl_orders_add_task(&orders, fl_task_copy(&task));
	fl_orders_add_finished(&orders, finished);
	fl_orders_put(&text, &orders);
	fl_orders_free(&orders);
	return text;
}

/* Parse `text`, and print what that gave in its place. */
static enum fl_code reprint(struct fl_buffer *text)
{
	struct fl_orders orders;
	const enum fl_code code = fl_orders_parse(&orders, text->data, &err);

	fl_buffer_resize(text, 0);
	if (code == FL_OK)
		fl_orders_put(text, &orders);
	fl_orders_free(&orders);
	return code;
}

static void orders_read_back_the_same_despite_a_torn_last_line(void **state)
{
	struct fl_buffer text = some_orders(), wanted = some_orders();

	fl_buffer_add_text(&text, "sent=\"3.");
	assert_ok(reprint(&text), &err);
	assert_string_equal(text.data, wanted.data);
	fl_buffer_free(&text);
	fl_buffer_free(&wanted);
}

static void damaged_orders_are_refused_or_can_be_stored(void **state)
{
	static const char bytes[] = "\n \"=09az\\\xff";
	struct fl_random random = fl_random_stream(1, 0);
	size_t refused = 0;

	for (int i = 0; i < 5000; i++) {
		struct fl_buffer text = some_orders();

		text.data[fl_random_below(&random, text.size)] =
			bytes[fl_random_below(&random, sizeof(bytes))];
		if (reprint(&text) == FL_OK)
			assert_ok(reprint(&text), &err);
		else
			refused++;
		fl_buffer_free(&text);
	}
	assert_in_range(refused, 1000, 4999);
}

/* Seal to `readers`, or open if there are none. *bytes becomes what was written. */
static enum fl_code convert(struct fl_buffer *bytes, struct fl_seal seal,
			    const struct fl_addressee *readers, size_t count)
{
	struct fl_error io;

	seal.from = memfd_create(seal.from_name = "in", 0);
	seal.to = memfd_create(seal.to_name = "out", 0);
	assert_ok(fl_pwrite_all(seal.from, "in", bytes->data, bytes->size, 0, &io), &io);

	const enum fl_code code =
		count ? fl_envelope_seal(&seal, readers, count, &err) :
			fl_envelope_open(&seal,
					 &(struct fl_opener){ seal.peer, "sample", held.keys,
							      held.key_count },
					 &err);
	const size_t size = (size_t)lseek(seal.to, 0, SEEK_CUR);

	fl_buffer_resize(bytes, 0);
	assert_ok(fl_pread_all(seal.to, "out", fl_buffer_reserve(bytes, size), size, 0, &io), &io);
	fl_buffer_resize(bytes, size);
	fl_close(&seal.from);
	fl_close(&seal.to);
	return code;
}

/* From c to a and b. A reader with a bad card does not stop the others. */
static struct fl_buffer envelope(void)
{
	char *a = fl_card_of(kits[0].certificate), *b = fl_card_of(kits[1].certificate);
	const struct fl_addressee readers[] = { { "a", a }, { "x", "bad" }, { "b", b } };
	struct fl_buffer bytes = { 0 };

	fl_buffer_add_text(&bytes, "1 2 3\n");
	assert_ok(convert(&bytes, (struct fl_seal){ &kits[2], NULL, "round=1" }, readers, 3), &err);
	free(a);
	free(b);
	return bytes;
}

static enum fl_code try_to_open(struct fl_buffer bytes, struct fl_seal seal)
{
	const enum fl_code code = convert(&bytes, seal, NULL, 0);

	assert_string_equal(bytes.data, code == FL_OK ? "1 2 3\n" : "");
	fl_buffer_free(&bytes);
	return code;
}

static void an_envelope_opens_for_its_readers_sender_and_context_alone(void **state)
{
	assert_ok(try_to_open(envelope(), (struct fl_seal){ &kits[0], "c", "round=1" }), &err);
	assert_ok(try_to_open(envelope(), (struct fl_seal){ &kits[1], "c", "round=1" }), &err);
	try_to_open(envelope(), (struct fl_seal){ &kits[2], "c", "round=1" });
	assert_says(&err, FL_EDENIED, "not sealed to c");
	try_to_open(envelope(), (struct fl_seal){ &kits[0], "b", "round=1" });
	assert_says(&err, FL_EDENIED, "that of c, not of b");
	try_to_open(envelope(), (struct fl_seal){ &kits[0], "c", "round=2" });
	assert_says(&err, FL_EDATA, "replayed");
}

static void a_damaged_envelope_never_gives_other_contents(void **state)
{
	struct fl_random random = fl_random_stream(2, 0);
	struct fl_buffer whole = envelope();

	for (int i = 0; i < 200; i++) {
		const size_t place = fl_random_below(&random, whole.size);
		struct fl_buffer bytes = { 0 };

		fl_buffer_add(&bytes, whole.data, i % 2 ? place : whole.size);
		if (i % 2 == 0)
			bytes.data[place] ^= 1;
		if (try_to_open(bytes, (struct fl_seal){ &kits[0], "c", "round=1" }) == FL_OK)
			assert_int_equal(i % 2, 0); /* The change was in another reader's key. */
	}
	fl_buffer_free(&whole);
}

static struct fl_buffer read_sample(const char *name)
{
	char *path = fl_format("%s/%s", samples, name);
	struct fl_buffer bytes = { 0 };

	assert_ok(fl_read_file(path, 1 << 20, &bytes, &err), &err);
	free(path);
	return bytes;
}

static void an_envelope_of_version_1_opens_and_a_newer_one_is_refused(void **state)
{
	char *kit_path = fl_format("%s/site-1.kit", samples);
	struct fl_buffer bytes = read_sample("envelope-1.sealed");
	struct fl_kit kit;

	assert_ok(fl_kit_load(&kit, kit_path, &err), &err);
	assert_ok(try_to_open(bytes, (struct fl_seal){ &kit, "sample", "round=1" }), &err);
	bytes = envelope();
	bytes.data[strlen("format=flpipe-envelope version=")] = '2';
	try_to_open(bytes, (struct fl_seal){ &kits[0], "c", "round=1" });
	assert_says(&err, FL_EDATA, "version 2 of flpipe-envelope");
	fl_kit_free(&kit);
	free(kit_path);
}

static void a_groups_envelope_opens_only_for_a_member_who_has_its_key(void **state)
{
	const char *const sealed = "envelope-1-group.sealed";
	char *kit_path = fl_format("%s/site-1.kit", samples);
	struct fl_buffer keys = read_sample("group-keys-2");
	struct fl_kit kit;

	assert_ok(fl_kit_load(&kit, kit_path, &err), &err);
	try_to_open(read_sample(sealed), (struct fl_seal){ &kit, "sample", "round=1" });
	assert_says(&err, FL_EDENIED, "not sealed to sample");
	assert_ok(fl_orders_parse(&held, keys.data, &err), &err);
	assert_ok(try_to_open(read_sample(sealed), (struct fl_seal){ &kit, "sample", "round=1" }),
		  &err);
	try_to_open(read_sample(sealed), (struct fl_seal){ &kit, "sample", "round=2" });
	assert_says(&err, FL_EDATA, "replayed");
	assert_int_not_equal(
		try_to_open(read_sample(sealed), (struct fl_seal){ &kits[0], "sample", "round=1" }),
		FL_OK);
	fl_orders_free(&held);
	fl_buffer_free(&keys);
	fl_kit_free(&kit);
	free(kit_path);
}

static int make_kits(void **state)
{
	if (!realpath("tests/data/formats", samples) || enter_kits_folder(state))
		return 1;
	for (size_t i = 0; i < FL_COUNT(kits); i++) {
		char *path = fl_format("%s.kit", names[i]);

		issue("ca", names[i], FL_ROLE_SITE, FL_DAY);
		assert_ok(fl_kit_load(&kits[i], path, &err), &err);
		free(path);
	}
	return 0;
}

static int free_kits(void **state)
{
	for (size_t i = 0; i < FL_COUNT(kits); i++)
		fl_kit_free(&kits[i]);
	return remove_kits_folder(state);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(orders_read_back_the_same_despite_a_torn_last_line),
		cmocka_unit_test(damaged_orders_are_refused_or_can_be_stored),
		cmocka_unit_test(an_envelope_opens_for_its_readers_sender_and_context_alone),
		cmocka_unit_test(a_damaged_envelope_never_gives_other_contents),
		cmocka_unit_test(an_envelope_of_version_1_opens_and_a_newer_one_is_refused),
		cmocka_unit_test(a_groups_envelope_opens_only_for_a_member_who_has_its_key),
	};

	return cmocka_run_group_tests(tests, make_kits, free_kits);
}
