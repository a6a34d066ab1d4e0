/* What a site checks before a task, and what it does to a result before that may leave. */
#pragma once
#include "flow/site/mail.h"

/* Forget the stored results that were made before the site had --secure or its budget, and that
 * those forbid. Their tasks are then screened like new ones. */
void fl_site_screen_stored(struct fl_site *site);
/* True if the task needs no runner, since `result` has the site's refusal or its stored answer. */
bool fl_site_screen_task(struct fl_site *site, struct fl_site_run *run, const struct fl_task *task,
			 struct fl_result *result);
/* Put the trainer's result through the site's guard and the round's masks, or make it a failure.
 * True if the store now holds a plain update that must not leave. */
bool fl_site_screen_result(struct fl_site *site, const struct fl_task *task,
			   struct fl_result *result);
