/* fl-status --follow. */
#pragma once
#include "options.h"

/* Print or export each round once it is final, until a signal comes or the query's run has ended
 * in every state. A run that ended before it was complete is FL_ELATER. */
enum fl_code status_follow(const struct status_options *options, struct fl_error *err) FL_MUST_USE;
