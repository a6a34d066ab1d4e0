/* A trainer's report: the record that it gives of each task. */
#pragma once
#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"

#define FL_REPORT_MAX 16384 /* Bytes, as a record. */
#define FL_REPORT_TEXT_MAX 65536 /* Bytes as the trainer gives it, which may be as JSON. */

/* Append the report's fields with their standard keys, except those that the coordinator writes
 * itself. A bad figure, or a status other than ok, is FL_EDATA with a message that suits a result's
 * reason. */
enum fl_code fl_report_put(struct fl_buffer *fields, const char *report,
			   struct fl_error *err) FL_MUST_USE;
/* The same for a report that came in a result, which a site may have forged. */
enum fl_code fl_report_put_received(struct fl_buffer *fields, const char *report,
				    struct fl_error *err) FL_MUST_USE;
/* The number under `key` in fields that one of those calls made, or NaN. Accepts NULL. */
double fl_report_figure(const char *fields, const char *key);
/* The report's `weight`, else its `samples`, else NaN. */
double fl_report_weight(const char *fields);
/* The report's `work`, or 1 without that key. NaN unless it is above 0 and at most 1. */
double fl_report_work(const char *fields);
