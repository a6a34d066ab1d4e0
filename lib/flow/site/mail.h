/* What a site receives: orders and their models. Each call may be repeated after the link has
 * broken. */
#pragma once
#include "flow/site/context.h"

/* Act on the server's next notice. FL_NO if there is none. Orders are acknowledged once they and
 * their models are stored. */
enum fl_code fl_site_take_notice(struct fl_site *site, struct fl_error *err) FL_MUST_USE;
/* Send each result that has not been sent. FL_NO if a model was lost, so that its task's inputs
 * were fetched, and it is to be done again. */
enum fl_code fl_site_send_results(struct fl_site *site, struct fl_error *err) FL_MUST_USE;
/* Catch up with the unattended runs, and fetch what their new tasks need, or any task has lost. */
enum fl_code fl_site_follow_runs(struct fl_site *site, struct fl_error *err) FL_MUST_USE;
