/* The steps that score models at sites, and the table that they make. Each cell is a note in the
 * state, so a run that is repeated fills only the gaps. */
#pragma once
#include "flow/coordinator/run.h"

fl_perform fl_step_select_scorers, fl_step_open_scores, fl_step_close_scores, fl_step_write_scores;

void fl_evaluation_free(struct fl_evaluation *table); /* Accepts NULL. */
