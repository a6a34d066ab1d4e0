/* Usage: TARGET FILE...
 * Run a fuzz target on each file, without libFuzzer. */
#include <stdio.h>

#include "base/file.h"
#include "harness.h"

int main(int argc, char **argv)
{
	expect(argc > 1);
	for (int i = 1; i < argc; i++) {
		struct fl_buffer input = { 0 };

		fprintf(stderr, "%s\n", argv[i]);
		expect_ok(fl_read_file(argv[i], 1 << 20, &input, &error));
		LLVMFuzzerTestOneInput((const uint8_t *)fl_buffer_text(&input), input.size);
		fl_buffer_free(&input);
	}
	return 0;
}
