/* The rounds so far, as records and as a plot. Call fl_state_read_whole first. */
#pragma once
#include "select/round.h"
#include "status/plot.h"

/* The keys that a round's line may have, separated by spaces. */
extern const char fl_round_keys[];

/* The places of the rounds (see fl_round_at), by rising number. The caller frees them. */
uint32_t *fl_rounds_in_order(struct fl_tables *tables);

/* Append a round's line. *clock is the total duration of earlier rounds; this round's is added. */
enum fl_code fl_round_put_line(struct fl_buffer *line, struct fl_state *state, uint32_t place,
			       double *clock, struct fl_error *err) FL_MUST_USE;
/* The data to plot, with the state's path as its title. */
struct fl_plot fl_rounds_plot(struct fl_state *state);
void fl_rounds_plot_free(struct fl_plot *plot); /* Accepts a zeroed one. */
