/* What the numbers in a round's ok reports add up to, whatever their keys. They are worked out from
 * the reports each time, and stored only when compacting drops those. */
#pragma once
#include "select/round.h"

#define FL_METRIC_KEY_MAX 255 /* In bytes. A longer key is no metric. */

/* As fl_round_put_recounted, and then the fields `means` and `sums`, if the round has metrics and
 * its entry has room. The value of each is a record with a field for each reported key. `means`
 * lacks loss, metric and reward, whose means are in the summary. */
void fl_round_put_with_metrics(struct fl_buffer *line, struct fl_record *fields,
			       const struct fl_round *round);
/* Split a report's own fields into `record`, with their keys spelt as --fields spells them. The
 * strings live in `copy`. Accepts NULL. */
void fl_report_split(struct fl_record *record, struct fl_buffer *copy, const char *report);
