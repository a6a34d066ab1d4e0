/* Checking a run's files against its history, and recomputing its rounds from them. */
#pragma once
#include "audit/findings.h"

/* Check the files of the newest entry's round, and recompute it if there is a `scratch` folder to
 * write in. A file that is gone or a round that cannot be recomputed does not end the audit, and is
 * noted in findings->gap. */
enum fl_code fl_audit_round_files(struct fl_findings *findings, const char *scratch,
				  struct fl_error *err) FL_MUST_USE;
/* Check last.EXT and best.EXT in `folder`, if they are there: each must be a round's result, and
 * with `is_final` the first must be the last round's. */
enum fl_code fl_audit_results(struct fl_findings *findings, const char *folder, bool is_final,
			      struct fl_error *err) FL_MUST_USE;
