/* A state's log, with its checksums put right so that the replay is reached. If it can be read,
 * the commands answer the same through the index, and what they add leaves it readable. */
#include <stdlib.h>
#include <unistd.h>

#include "states.h"

static bool is_readable(const char *path, unsigned flags)
{
	struct fl_state *state = fl_state_new(path, flags);
	const enum fl_code code = fl_state_read_whole(state, &error);

	fl_state_free(state);
	return is_accepted(code, "");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *path = scratch_path("fl.state"), *index = scratch_path("fl.state.idx");
	struct fl_buffer log = { 0 };

	add_with_checksums(&log, &(struct fl_mark){ 0 }, (const char *)data, size);
	overwrite(path, log.data, log.size);

	const bool was_readable = is_readable(path, FL_STATE_NO_INDEX);
	struct fl_buffer wanted = answers_of(path, FL_STATE_NO_INDEX);

	if (was_readable) {
		expect(is_readable(path, FL_STATE_NO_INDEX));
		overwrite(path, log.data, log.size);
		expect(is_readable(path, 0));

		struct fl_buffer got = answers_of(path, 0);

		expect_same(&got, &wanted);
		fl_buffer_free(&got);
		unlink(index);
	}
	fl_buffer_free(&wanted);
	fl_buffer_free(&log);
	free(path);
	free(index);
	return 0;
}
