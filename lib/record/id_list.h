/* Records from a list of bare ids. Any text that fits no other form is read as one, so unless the
 * user has named that format, this looks out for lines that were not meant as ids. */
#pragma once
#include "record/input.h"
#include "record/record.h"
#include "record/source.h"

/* Set the first two members, and zero the rest. */
struct fl_id_list {
	struct fl_source *source;
	const struct fl_input *input;
	uint64_t count, numbered; /* The ids so far, and those with a number among several words. */
	uint64_t stem; /* The hash of the last numbered id, less its number. */
	bool shares_stem; /* Two numbered ids in a row had the same stem. */
	uint64_t example_line; /* The first numbered id, and its line. */
	char example[64];
};

enum fl_code fl_id_list_next(struct fl_id_list *list, struct fl_record *record, bool *found,
			     struct fl_error *err) FL_MUST_USE;
