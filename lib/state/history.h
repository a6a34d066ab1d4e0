/* Each client's history: the rounds that chose it, its reports and its lease.
 *
 * Applying a log line to a history touches pages all over the index, and many commands never read a
 * history. So those lines are deferred, and applied when a history is first read. */
#pragma once
#include "state/tables.h"

/* The last value of each that a client reported, or NaN. */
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
	uint32_t stamp; /* Oort's time stamp: the round of its last report, plus 1 if late. */
	float work; /* The share of its work that its last duration was for, or 0 for all. */
	struct fl_figures earlier; /* `last` without the last report, in case that is replaced. */
};

/* Valid until the state next changes. */
const struct fl_history *fl_history_of(struct fl_tables *tables, uint32_t client);
/* Apply the deferred lines. Call it before reading FL_HISTORY_ROWS or FL_HISTORIES directly. */
void fl_history_catch_up(struct fl_tables *tables);

static inline bool fl_is_leased(const struct fl_history *history, double time)
{
	return history->lease_round && time < history->lease_end;
}

/* Append a `history` line that restores this history, unless it is blank. The line has the
 * `earlier` figures only if the client's last report `may_be_replaced`. */
void fl_history_put(struct fl_buffer *line, const char *id, const struct fl_history *history,
		    bool may_be_replaced);

/* The rest is for the replay. */
void fl_history_add_blank(struct fl_tables *tables);
/* Defer a `chosen`, `lease`, `report` or `history` line. */
void fl_history_defer(struct fl_tables *tables, const struct fl_log_line *line);
void fl_history_end_lease(struct fl_tables *tables, uint32_t client);
void fl_history_forget_duration(struct fl_tables *tables, uint32_t client);
