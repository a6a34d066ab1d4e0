/* A bare list cannot quote, so an id such as "id" or "# 1" reads as a header or a comment. */
#pragma once
#include "base/buffer.h"
#include "record/reader.h"

/* `lines` has an id a line. The first of them that a reader with these keys would drop or change
 * without a word, or NULL if it would read them all or refuse the list. */
const char *fl_bare_ids_misread(const struct fl_buffer *lines, const struct fl_key *keys);
