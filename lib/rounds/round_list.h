/* The rounds of a state or of one of its runs, in order. Call fl_state_read_whole first. */
#pragma once
#include "state/rounds.h"

struct fl_listed_round {
	uint32_t place; /* See fl_round_at. */
	uint32_t number; /* The state's, or in a run's list that run's own. */
	double clock; /* The sum of the durations in the list, up to the end of this round. */
};

struct fl_round_list {
	struct fl_listed_round *items; /* By rising number. The caller frees them. */
	size_t count;
};

/* A NULL `run` lists all rounds. If a run drew a round again, only the last draw is listed. */
struct fl_round_list fl_round_list_of(struct fl_tables *tables, const char *run);
/* Drop the rounds that may still gain keys: open ones, and those that their run has not done. */
void fl_round_list_keep_final(struct fl_round_list *list, struct fl_tables *tables);
/* The entry of the `progress` note of the round's run, or 0 if it belongs to no run. */
uint64_t fl_round_progress(struct fl_tables *tables, uint32_t place);
