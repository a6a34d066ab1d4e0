/* Whom a site serves, and what its owner lets it do and send. */
#pragma once
#include "flow/site/context.h"

/* FL_EDENIED unless --allow-runs and --allow-admins admit the orders. */
enum fl_code fl_consent_to_orders(const struct fl_site *site, const struct fl_orders *orders,
				  struct fl_error *err) FL_MUST_USE;

/* Ask --approve, unless it has agreed to the same since the site started. A refusal is FL_EDENIED,
 * and a stop meanwhile FL_ELATER. */
enum fl_code fl_approve_task(struct fl_site *site, struct fl_site_run *run,
			     const struct fl_task *task, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_approve_result(struct fl_site *site, const struct fl_site_run *run,
			       struct fl_finished_task *finished, struct fl_error *err) FL_MUST_USE;

/* Put the refusal in the place of all that the result held. */
void fl_result_refuse(struct fl_result *result, const struct fl_error *why);
