/* Plain logs, which grow by whole lines, and have one writer at a time. */
#pragma once
#include <stdbool.h>

#include "base/buffer.h"

/* Append whole lines, making the file and its folders if need be. An unfinished last line, which a
 * full disk or a power cut left, is cut off first. */
enum fl_code fl_append_lines(const char *path, const struct fl_buffer *lines, bool sync,
			     struct fl_error *err) FL_MUST_USE;
