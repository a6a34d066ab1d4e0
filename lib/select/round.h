/* One round with all its members, read back from the log. It owns its memory, and so outlives
 * the transaction. */
#pragma once
#include "state/rounds.h"
#include "state/state.h"

enum fl_outcome {
	FL_NO_REPORT,
	FL_REPORT_OK,
	FL_REPORT_FAILED,
	FL_REPORT_LATE,
	FL_OUTCOME_COUNT
};
extern const char *const fl_outcome_names[FL_OUTCOME_COUNT];

/* A client that was chosen, or that reported. Figures are NaN where unknown. */
struct fl_member {
	char *id;
	char *chosen; /* Extra fields of its `chosen` line, often "". NULL if it was not chosen. */
	bool was_exploited;

	enum fl_outcome outcome;
	char *report; /* The reporter's own fields, less round, id and status. NULL without one. */
	double reward, samples, duration, loss, metric;
};

struct fl_round {
	uint32_t number;
	bool is_drawn, is_closed;
	double opened; /* NaN if the state has no such round. */
	struct fl_member *members; /* In the order of their ids. */
	size_t count, capacity;
};

/* A round that the state lacks comes back empty, and a compacted one is FL_EDATA. On failure there
 * is nothing to free. */
enum fl_code fl_round_load(struct fl_round *round, struct fl_state *state, uint32_t number,
			   struct fl_error *err) FL_MUST_USE;
/* The same from lines in memory, which need not have been stored. */
enum fl_code fl_round_from_lines(struct fl_round *round, uint32_t number, const char *lines,
				 struct fl_error *err) FL_MUST_USE;
void fl_round_free(struct fl_round *round); /* Accepts a zeroed one. */

/* Warn if a round that is about to be opened is so far past the last that it may be a typing error.
 * Later rounds would go on from there. */
void fl_warn_of_far_round(struct fl_tables *tables, uint32_t number,
			  const struct fl_observer *observer);

/* NULL if it has no such member. */
const struct fl_member *fl_round_member(const struct fl_round *round, const char *id);

struct fl_tally {
	size_t cohort;
	size_t outcomes[FL_OUTCOME_COUNT]; /* FL_NO_REPORT: chosen, but no report yet. */
	size_t chosen_and_ok;
};

struct fl_tally fl_round_tally(const struct fl_round *round);
/* Append the ids of the members with this outcome, as "a, b and 7 more". */
void fl_round_put_names(struct fl_buffer *text, const struct fl_round *round,
			enum fl_outcome outcome);
/* Append "round=R id=ID status=STATUS" and the member's own fields. */
void fl_put_report(struct fl_buffer *line, uint32_t round, const struct fl_member *member);
