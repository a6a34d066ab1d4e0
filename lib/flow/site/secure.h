/* A site's tasks in a secure round. Its secrets for a run lie in DIR/.fl-site/secrets-TOKEN. */
#pragma once
#include "flow/site/context.h"

/* Act on the task's message. This gives the result, unless it is FL_NO: then the trainer is to
 * work, and fl_site_mask is to follow. */
enum fl_code fl_site_answer(struct fl_site *site, const struct fl_site_run *run,
			    const struct fl_task *task, struct fl_result *result,
			    struct fl_error *err) FL_MUST_USE;
/* Replace the update that the result names by its box. */
enum fl_code fl_site_mask(struct fl_site *site, const struct fl_task *task,
			  struct fl_result *result, struct fl_error *err) FL_MUST_USE;
/* Erase the secrets of the run's last secure round, if it had one, and let go of its box. */
enum fl_code fl_site_erase_secrets(struct fl_site *site, struct fl_site_run *run,
				   struct fl_error *err) FL_MUST_USE;
