/* Closing a round, which freezes the reports that count. */
#pragma once
#include "select/round.h"

/* A field is zero if its option was not given. */
struct fl_close_options {
	bool has_quorum;
	uint32_t quorum;
	uint32_t fastest;
	bool has_deadline;
	double deadline;
	bool is_serial; /* The clients worked one after another. */
	bool is_asynchronous; /* Tasks span rounds, so a round lasts as long as it is open. */
	bool amends; /* Close it anew even if it is closed, since its reports were replaced. */
	const char *more_fields; /* To record with the round, or NULL. */
};

/* Close the round at `time`, unless it is closed, in a state that is open for writing. If it
 * cannot close yet, that is FL_ELATER and nothing was added, so what the transaction holds can
 * still be committed. Free *round in any case. */
enum fl_code fl_round_close(struct fl_state *state, uint32_t number,
			    const struct fl_close_options *options, double time,
			    struct fl_round *round, struct fl_error *err) FL_MUST_USE;
/* The sum, rounded to the microsecond, so that 0.1 and 0.2 print as 0.3. */
double fl_add_seconds(double a, double b);
/* Append the ok reports in the order of their ids, each ending of=COUNT. */
void fl_round_put_results(struct fl_buffer *lines, const struct fl_round *round);
/* Append `fields`, less any old summary among them, and then the round's summary: its counts
 * of outcomes, and what its ok reports add up to. */
void fl_round_put_recounted(struct fl_buffer *line, struct fl_record *fields,
			    const struct fl_round *round);

/* The mean of a reported figure. It is weighted by samples if every report has some. Start with
 * zeros. NaN stands for a figure that a report lacks, and for the mean of none. */
struct fl_mean {
	double sum, count, weighted_sum, samples;
};

void fl_mean_add(struct fl_mean *mean, double value, double samples);
double fl_mean_value(struct fl_mean mean);
