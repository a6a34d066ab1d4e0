/* A site's part in an unattended run. Its orders hold a handout and no task, so it follows the run
 * and writes its own tasks into them. The letter of those orders stays unacknowledged, since the
 * server admits a site to the run's shared letters and models while it holds that letter. */
#pragma once
#include "flow/site/context.h"

/* FL_EDATA unless the orders' handout, if they have one, is one that the site can follow. */
enum fl_code fl_site_check_handout(const struct fl_orders *orders,
				   struct fl_error *err) FL_MUST_USE;
/* Catch up with the run. FL_OK if the orders have changed, so that their task is to be prepared and
 * stored. Otherwise FL_NO. */
enum fl_code fl_site_follow(struct fl_site *site, struct fl_site_run *run,
			    struct fl_error *err) FL_MUST_USE;
