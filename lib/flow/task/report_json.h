/* A trainer's report as a JSON object. */
#pragma once
#include "base/buffer.h"

/* Append a report, which is a JSON object or already a record, to `fields` as one line of a record.
 * Nested keys and the indexes of arrays are joined by underscores, and nulls are left out. */
enum fl_code fl_report_flatten(struct fl_buffer *fields, const char *report,
			       struct fl_error *err) FL_MUST_USE;
