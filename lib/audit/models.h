/* Checking the files in a run's folder against its history, and recomputing its rounds from them.
 */
#pragma once
#include "audit/findings.h"

/* Do so for the newest entry. What cannot be done for lack of a file, or at all, gets a warning,
 * and is noted as a gap. `scratch` is a folder to write in, or NULL without --recompute. */
enum fl_code fl_audit_round_files(struct fl_findings *findings, const char *scratch,
				  struct fl_error *err) FL_MUST_USE;
/* Check last.EXT and best.EXT in `folder`, if they are there: each must be a round's result, and
 * with `is_final` the first must be the last round's. */
enum fl_code fl_audit_results(struct fl_findings *findings, const char *folder, bool is_final,
			      struct fl_error *err) FL_MUST_USE;
