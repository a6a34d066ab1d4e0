/* Availability: a client is online during some intervals of a repeating period. */
#pragma once
#include "state/tables.h"

/* Append the numbers of "10-20,40-50" to `bounds` as doubles, unless that is NULL. "never" has
 * none. The message has no place. */
enum fl_code fl_trace_parse(const char *intervals, struct fl_buffer *bounds,
			    struct fl_error *err) FL_MUST_USE;
/* Store a trace, and set *place to its row in FL_TRACES. With a period of NaN it never repeats. */
enum fl_code fl_trace_store(struct fl_tables *tables, const char *intervals, double period,
			    uint32_t *place, struct fl_error *err) FL_MUST_USE;
/* Whether the trace is online at `time`. An interval includes both its ends. */
bool fl_trace_covers(struct fl_tables *tables, uint32_t place, double time);
