/* What a reader is to read: the operands, their format, and the keys that have a meaning. */
#pragma once
#include <stdbool.h>

#include "base/buffer.h"

enum fl_input_format {
	FL_INPUT_AUTO,
	FL_INPUT_RECORDS,
	FL_INPUT_CSV,
	FL_INPUT_TSV,
	FL_INPUT_JSON,
	FL_INPUT_IDS,
};

/* A key that the caller gives a meaning to. In any letter case, and under any alias, the reader
 * returns it as `name`: that very pointer, so a caller may compare addresses. */
struct fl_key {
	const char *name;
	const char *aliases; /* Separated by spaces, or NULL. */
	bool is_number; /* A decimal comma becomes a point. The caller still parses the value. */
	bool has_fixed_form; /* Such as yes or no. NA then means no value, as for a number. */
	bool is_required; /* Only for id: a table with rows must have that column. */
};

#define FL_ID_ALIASES "client_id cid"
#define FL_SAMPLES_ALIASES "size num_examples"

/* Everything that this points to must outlive the reader. */
struct fl_input {
	/* Files, "-", and KEY=VALUE operands, which together form one record. None: stdin. */
	char *const *operands;
	size_t operand_count;
	bool files_only; /* An operand with = in it is a file too. */
	enum fl_input_format format;
	const struct fl_key *keys; /* Ends with a zeroed key. */
	const struct fl_buffer *text; /* If set, it stands in for stdin. */
	const char *encoding; /* That of the files, as iconv names it, or NULL. */
	const struct fl_observer *observer;
	bool refuses_unknown_ids; /* The caller refuses them, so a doubtful id needs no warning. */
};
