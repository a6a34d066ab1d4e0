/* What each client has done.
 *
 * To apply a line touches pages all over the index, and many commands never ask for a history.
 * So the lines wait, and are applied when somebody does. */
#pragma once
#include "state/tables.h"

/* The last of each that a client reported, or NaN. */
struct fl_figures {
	double reward, duration, loss;
};

struct fl_history {
	struct fl_figures last;
	double lease_end;
	uint32_t lease_round; /* 0 without a lease. */
	uint32_t tried, failed; /* Rounds in which it reported, and those that it failed. */
	uint32_t chosen; /* Rounds that chose it. */
	uint32_t last_chosen, last_reported; /* Rounds, or 0. */
	uint32_t stamp; /* The round of its last report, plus 1 if that was late. */
	uint32_t unused; /* No padding: every byte is in a checksum. */
	struct fl_figures earlier; /* `last` without the last report, in case that is replaced. */
};

/* Valid until the state next changes. */
const struct fl_history *fl_history_of(struct fl_tables *tables, uint32_t client);
/* Call before reading FL_HISTORY_ROWS or FL_HISTORIES directly. */
void fl_history_catch_up(struct fl_tables *tables);

static inline bool fl_is_leased(const struct fl_history *history, double time)
{
	return history->lease_round && time < history->lease_end;
}

/* For the replay. */
void fl_history_add_blank(struct fl_tables *tables);
/* Take a line of the kind chosen, lease or report. */
void fl_history_defer(struct fl_tables *tables, const struct fl_log_line *line);
void fl_history_end_lease(struct fl_tables *tables, uint32_t client);
void fl_history_forget_duration(struct fl_tables *tables, uint32_t client);
