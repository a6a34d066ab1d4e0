/* What a picture shows of some states. */
#pragma once
#include "rounds/query.h"
#include "state/state.h"
#include "status/plot.h"

#define FL_PLOT_STATES_MAX 100

/* The title of the line that the state belongs to. With `joins_seeds` the path's last number
 * becomes a star, so that the seeds of one experiment share a title. The caller frees it. */
char *fl_plot_title(const char *path, bool joins_seeds);
/* Add the rounds of a state that has been read whole to a plot. Their values are those of the
 * query's fields, or else the loss, metric and duration. */
enum fl_code fl_plot_add_state(struct fl_plot *plot, struct fl_state *state,
			       const struct fl_status_query *query,
			       struct fl_error *err) FL_MUST_USE;
void fl_plot_free(struct fl_plot *plot); /* With its title. */
