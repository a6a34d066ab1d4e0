/* What the ways of choosing clients share: a draw, with the options and settings that it is made
 * from, and the lines that record it. */
#pragma once
#include "select/options.h"

struct fl_selection {
	const struct fl_select_options *options;
	struct fl_settings settings;
	struct fl_draw draw;
	uint32_t number; /* The round's. */
	const char *policy;
};

/* Number the round, load the settings and take the census. Free the draw, on failure too. */
enum fl_code fl_selection_begin(struct fl_selection *selection, struct fl_state *state,
				struct fl_error *err) FL_MUST_USE;
void fl_draw_free(struct fl_draw *draw);
/* Give the draw the task time that the options ask for, and add it to its figures. */
void fl_selection_set_task_time(struct fl_selection *selection);
void fl_selection_put_round(struct fl_buffer *lines, const struct fl_selection *selection,
			    uint32_t cohort);
