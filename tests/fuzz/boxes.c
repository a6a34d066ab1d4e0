/* A box, in the place of the first of three sample boxes; or a journal, if it begins as one. */
#include <stdlib.h>

#include "base/file.h"
#include "privacy/box.h"
#include "privacy/mask_journal.h"
#include "reduce/files.h"
#include "states.h"

#define SAMPLES "tests/data/formats/boxes-1/"

/* The fuzzer has no key, so whatever is accepted must give the samples' mean. */
static void check_box(const uint8_t *data, size_t size)
{
	struct memory_file box = memory_file(data, size);
	struct fl_reduce_input items[] = { { box.path }, { SAMPLES "b.box" }, { SAMPLES "c.box" } };
	char *output = scratch_path("mean.txt");
	struct fl_reduce_result result;
	struct fl_buffer mean = { 0 };
	struct fl_recipe recipe;
	const struct fl_reduction reduction = { &recipe, &(struct fl_reduce_inputs){ items, 3 },
						output, .output_flags = FL_OUTPUT_NO_SYNC };

	fl_recipe_init(&recipe);
	if (is_accepted(fl_reduce_boxes(&reduction, &result, &error), "")) {
		expect_ok(fl_read_file(output, 100, &mean, &error));
		expect(fl_text_is(mean.data, "1\n2\n"));
	}
	fl_buffer_free(&mean);
	free(output);
	fl_close(&box.fd);
}

/* Once a journal has taken one box for a round, it refuses another. */
static void check_journal(const uint8_t *data, size_t size)
{
	struct fl_buffer log = { 0 }, header = { 0 };
	char *path = scratch_path("journal");

	add_with_checksums(&log, &(struct fl_mark){ 0 }, (const char *)data, size);
	overwrite(path, log.data, log.size);
	fl_buffer_add_text(&header, "sha256=1 model_format=text");
	if (is_accepted(fl_mask_journal_claim(path, "default", 2, &header, &error), path)) {
		fl_buffer_resize(&header, 0);
		fl_buffer_add_text(&header, "sha256=2 model_format=text");
		expect(fl_mask_journal_claim(path, "default", 2, &header, &error) == FL_EDATA);
	}
	fl_buffer_free(&header);
	fl_buffer_free(&log);
	free(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	(size && *data == '@' ? check_journal : check_box)(data, size);
	return 0;
}
