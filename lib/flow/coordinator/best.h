/* Keeping the best model, and ending a run that finds no better one. */
#pragma once
#include "flow/coordinator/run.h"

/* The number that a line of fields has under a key as fl-status spells it, or NaN. */
double fl_figure_as_shown(const char *fields, const char *key);
/* The mean by samples, over the ok turns, of the key that --best goes by. NaN if none has it. */
double fl_run_mean_metric(const struct fl_run *run, const struct fl_run_view *view);
/* Take `metric` as the score of the run's last model. */
void fl_run_update_best(struct fl_run *run, double metric);
/* The same within a round. It ends the run if --patience rounds have brought no better model. */
void fl_run_judge(struct fl_run *run, double metric);
/* Warn if there is no best model, or if fewer sites than usual are behind its score. */
void fl_run_warn_of_best(struct fl_run *run);
