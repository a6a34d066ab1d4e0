/* Checking that a list of bare ids reads back. Such a list cannot quote, so an id such as "id" or
 * "# 1" would be read as a header or a comment. */
#pragma once
#include "base/buffer.h"
#include "record/reader.h"

/* `lines` has one id a line. Return the first line that a reader with these keys would silently
 * drop or change, or NULL if it would read them all or refuse the list. */
const char *fl_bare_ids_misread(const struct fl_buffer *lines, const struct fl_key *keys);
