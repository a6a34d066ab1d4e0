/* The file in a run's store that holds a secure round's transcript. It is synced even under
 * --no-sync, and its name has pruning erase it when the round is over. */
#pragma once
#include "flow/coordinator/run.h"

#define FL_TRANSCRIPT_FILE ".transcript.part"

enum fl_code fl_run_store_transcript(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
/* Without a file, the run's transcript is left empty. */
enum fl_code fl_run_load_transcript(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_run_remove_transcript(const struct fl_run *run, struct fl_error *err) FL_MUST_USE;
