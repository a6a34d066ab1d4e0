/* A run under a privacy budget. The ledger is a file of its own, which no restore of the state
 * touches. The state only notes how far the ledger had come, so that an older copy of that is
 * refused. */
#pragma once
#include "flow/coordinator/run.h"
#include "privacy/release.h"

/* Open the ledger, and settle the run's noise. Without --ledger, these two do nothing. */
enum fl_code fl_run_open_ledger(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
/* Put the round's clip in force. FL_EDENIED if the budget does not allow the round. */
enum fl_code fl_run_check_budget(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
/* Once the round is drawn: fix the population, if it is the first. FL_NO if the round was not drawn
 * at the budget's rate, as when a run that had done nothing was given other options. */
enum fl_code fl_run_check_sample(struct fl_run *run, struct fl_error *err) FL_MUST_USE;

/* The round's release, and noting in the state that it was charged. */
struct fl_release fl_run_release(const struct fl_run *run);
enum fl_code fl_run_note_release(struct fl_run *run, const struct fl_release *release, double clip,
				 struct fl_error *err) FL_MUST_USE;
