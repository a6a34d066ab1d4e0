/* The entries of a signed run's history. Without --sign, these do nothing. */
#pragma once
#include "flow/coordinator/run.h"

/* Load the kit that signs, before the state is touched. */
enum fl_code fl_entries_load_kit(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
/* Find the newest entry, or store the first. The store must have the run's model. */
enum fl_code fl_entries_open(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
/* Sign the entry of the round that the record has just counted, for the run's next commit. */
enum fl_code fl_entries_add(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
void fl_entries_close(struct fl_run *run);
