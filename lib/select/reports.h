/* Checking and gathering clients' reports. That comes before feedback.h records them, so that no
 * lock is held while they are read, and one bad report rejects them all. */
#pragma once
#include "record/reader.h"
#include "select/round.h"

/* The keys of a report that have a meaning, for struct fl_input. */
extern const struct fl_key fl_report_keys[];

struct fl_report {
	struct fl_member member;
	uint32_t round, client;
	size_t arrival;
	char *place;
	const char *file; /* As fl_reader_file gives it, or NULL if no reader did. */
};

/* Gathered reports. A zeroed struct holds none. */
struct fl_reports {
	struct fl_report *items;
	size_t count, capacity;
	uint32_t round; /* For reports that name none. 0: the last round that chose the client. */
	bool amends; /* They replace those of a closed round too. */
	const struct fl_observer *observer;
};

/* The record's keys must not be aliases. `place` starts every message about the report. */
enum fl_code fl_reports_add(struct fl_reports *reports, const struct fl_record *record,
			    const char *place, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_reports_read(struct fl_reports *reports, const struct fl_input *input,
			     struct fl_error *err) FL_MUST_USE;
/* Remove a metric that is NaN, or that was measured on 0 samples. Neither says anything. */
void fl_report_drop_empty_metric(struct fl_record *report);
void fl_reports_free(struct fl_reports *reports);
