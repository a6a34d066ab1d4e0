/* Names for a message, cut short as "a, b and 7 more". */
#pragma once
#include "base/buffer.h"

/* Start with a count of 0. */
struct fl_name_summary {
	struct fl_buffer *text;
	const char *lead; /* What stands before the first name, if there is one. May be NULL. */
	size_t count;
};

void fl_name_summary_add(struct fl_name_summary *summary, const char *name);
void fl_name_summary_end(const struct fl_name_summary *summary);
