/* Sending a run's results to the sites, and ending the run at the server. */
#pragma once
#include "flow/coordinator/run.h"

/* Warn, once, if sites that --where leaves out are to get the results all the same. */
enum fl_code fl_run_warn_of_outsiders(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
/* Send the last and the best model. A site that is away does not hold up the run's end: its task
 * waits in its mailbox. */
enum fl_code fl_run_deliver(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_run_end_at_server(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
