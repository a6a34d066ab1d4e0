/* Recording clients' reports in the state, with the rewards that they imply. */
#pragma once
#include "select/reports.h"

/* Record the reports in a state that is open for writing. A round that is new opens at `time`. */
enum fl_code fl_feedback(struct fl_state *state, struct fl_reports *reports, double time,
			 struct fl_error *err) FL_MUST_USE;
/* After fl_feedback: the round that they were for. With no reports, the state's last. */
enum fl_code fl_reports_round(const struct fl_reports *reports, struct fl_state *state,
			      uint32_t *round, struct fl_error *err) FL_MUST_USE;

/* Append a report's line for the log. `reward` is a computed reward, or NaN for none, and `was` is
 * the outcome of the report that this one replaces. */
void fl_put_report_line(struct fl_buffer *lines, uint32_t round, const struct fl_member *member,
			double reward, enum fl_outcome was);
