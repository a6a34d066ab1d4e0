/* A training run's models outside its rounds: finding the one to begin with, scoring the last,
 * and exporting them to --out. */
#pragma once
#include "flow/coordinator/run.h"

fl_perform fl_step_find_model, fl_step_finish;

/* Copy the ok updates of the round in hand to --out. FL_NO is as in redo.h. */
enum fl_code fl_run_keep_updates(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
/* Store the record of a round that is complete, with its checkpoint, and prune the store. */
enum fl_code fl_run_save_round(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
/* Write last.EXT and best.EXT to --out, if there are such models. */
enum fl_code fl_run_export(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
/* The same between rounds, unless that was done a moment ago. */
enum fl_code fl_run_export_if_due(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
