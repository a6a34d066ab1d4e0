/* A ledger's key on the first line, and the ledger after it. Its checksums are put right. */
#include "privacy/ledger.h"

#include "states.h"

/* An accepted charge is stored, so its repeat is free and gets the same key. */
static void charge_twice(struct fl_ledger *ledger, const char *path)
{
	const struct fl_charge charge = { "fuzz", 1, 1, 1, 20 };
	const struct fl_digest release = { 0 };
	struct fl_digest keys[2];

	if (!is_accepted(fl_ledger_charge(ledger, &charge, &release, &keys[0], &error), path))
		return;

	const uint64_t end = fl_ledger_mark(ledger).end.offset;

	expect_ok(fl_ledger_charge(ledger, &charge, &release, &keys[1], &error));
	expect(memcmp(&keys[0], &keys[1], sizeof(*keys)) == 0);
	expect(fl_ledger_mark(ledger).end.offset == end);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint8_t *newline = memchr(data, '\n', size);
	const size_t key_size = newline ? (size_t)(newline + 1 - data) : size;
	char *path = scratch_path("ledger"), *key_path = scratch_path("ledger.key");
	struct fl_buffer log = { 0 }, lines = { 0 };
	struct fl_ledger *ledger;

	add_with_checksums(&log, &(struct fl_mark){ 0 }, (const char *)data + key_size,
			   size - key_size);
	overwrite(key_path, data, key_size);
	overwrite(path, log.data, log.size);

	const bool is_readable = is_accepted(fl_ledger_describe(path, true, &lines, &error), path);

	if (is_accepted(
		    fl_ledger_open(&ledger, path, 3, 1e-5, (struct fl_ledger_mark){ 0 }, &error),
		    path)) {
		expect(is_readable);
		charge_twice(ledger, path);
		expect_ok(fl_ledger_describe(path, false, &lines, &error));
	}
	fl_ledger_close(ledger);
	fl_buffer_free(&log);
	fl_buffer_free(&lines);
	free(path);
	free(key_path);
	return 0;
}
