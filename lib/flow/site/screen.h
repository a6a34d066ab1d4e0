/* What a site checks before a task, and what it does to a result before that may leave. */
#pragma once
#include "flow/site/context.h"

/* Forget what was stored before the site had its present options, and what those forbid: the runs
 * that it no longer serves, and results, whose tasks are then screened like new ones. */
enum fl_code fl_site_screen_stored(struct fl_site *site, struct fl_error *err) FL_MUST_USE;
/* True if the task needs no runner, since `result` has the site's refusal or its stored answer. */
bool fl_site_screen_task(struct fl_site *site, struct fl_site_run *run, const struct fl_task *task,
			 struct fl_result *result);
/* Put the trainer's result through the site's guard and the round's masks, or make it a failure.
 * True if the store now holds a plain update that must not leave. */
bool fl_site_screen_result(struct fl_site *site, const struct fl_task *task,
			   struct fl_result *result);
