/* A trainer's report. */
#pragma once
#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"

#define FL_REPORT_MAX 16384 /* Bytes. */

/* Whether a line of the trainer's output is a record. */
bool fl_is_report(const char *line);
/* Append its fields under their own names, less those that the coordinator writes itself. A bad
 * figure, or a status other than ok, is FL_EDATA with a message that suits a result's reason. */
enum fl_code fl_report_put(struct fl_buffer *fields, const char *report,
			   struct fl_error *err) FL_MUST_USE;
/* The same for a result's report, which may come from anyone. */
enum fl_code fl_report_put_received(struct fl_buffer *fields, const char *report,
				    struct fl_error *err) FL_MUST_USE;
/* A figure of fields that passed, or NaN. Accepts NULL. */
double fl_report_figure(const char *fields, const char *key);
