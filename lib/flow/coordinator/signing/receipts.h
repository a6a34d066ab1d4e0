/* The receipts of a signed run. Each goes into the state with its report. A local trainer has no
 * kit, so the coordinator writes its receipt, which only the round's entry vouches for. */
#pragma once
#include "flow/coordinator/run.h"

/* Without --sign, the first two do nothing. */

/* Give the turn the receipt for a training task's result. FL_EDATA if the site's is wrong. */
enum fl_code fl_receipt_accept(struct fl_run *run, const struct fl_task *task,
			       const struct fl_result *result, struct fl_turn *turn,
			       struct fl_error *err) FL_MUST_USE;
/* Add the receipts of the unrecorded ok turns, and new certificates, to the open transaction. */
enum fl_code fl_receipts_record(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
/* Append the SHA-256 of each ok turn's recorded receipt, with a comma after it, in the order in
 * which the updates were used. */
enum fl_code fl_receipts_list(struct fl_run *run, struct fl_buffer *list,
			      struct fl_error *err) FL_MUST_USE;
