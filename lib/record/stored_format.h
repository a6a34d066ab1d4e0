/* The fields format=NAME version=N, which open a file that flpipe stores or sends. */
#pragma once
#include "record/record.h"

/* Each format has a version of its own, so that a change to one leaves the others readable. */
struct fl_stored_format {
	const char *name;
	unsigned version; /* The version that this code writes, and the newest that it reads. */
};

void fl_put_format(struct fl_buffer *line, const struct fl_stored_format *format);
/* Read the version that `line` states. FL_EDATA if it is in another format or states none. */
enum fl_code fl_stated_version(const struct fl_record *line, const struct fl_stored_format *format,
			       uint64_t *version, struct fl_error *err) FL_MUST_USE;
/* Cut `text` after its first line, and split that line in place into `record`. Another format or a
 * newer version is FL_EDATA. The caller adds the file's name to the message. */
enum fl_code fl_parse_format(struct fl_record *record, struct fl_buffer *text,
			     const struct fl_stored_format *format,
			     struct fl_error *err) FL_MUST_USE;
