/* Of a trainer's output folder, only some files may leave a site: the weights, the side files that
 * its input has too, and those that --send allows. The others are strays. */
#pragma once
#include "base/buffer.h"

struct fl_stray_filter {
	const char *output, *input; /* The two models' folders. */
	const char *const *allowed; /* Globs within the output, ending with NULL; or NULL. */
	const char *unsent; /* Where an output with strays goes, in place of the last. */
};

/* If the output has strays, move it away, leave a copy without them in its place, and append their
 * paths to `names` as "a, b and 7 more". */
enum fl_code fl_withhold_strays(const struct fl_stray_filter *filter, struct fl_buffer *names,
				struct fl_error *err) FL_MUST_USE;
