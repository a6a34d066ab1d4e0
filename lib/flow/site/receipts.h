/* A site's part in a signed history. It keeps its own receipts and the entries that it has seen,
 * since only such a copy can show that a history was cut or rewritten. */
#pragma once
#include "flow/site/context.h"

/* Keep the entry of new orders, unless the run's last orders had it. */
enum fl_code fl_site_keep_entry(const struct fl_site *site, const struct fl_orders *orders,
				struct fl_error *err) FL_MUST_USE;
/* If the run is signed and the result has an update: sign and store its receipt, and append that to
 * the result's `line`. FL_ENOINPUT if the store has lost a model. */
enum fl_code fl_site_put_receipt(struct fl_buffer *line, struct fl_site *site,
				 const struct fl_orders *orders, const struct fl_result *result,
				 struct fl_error *err) FL_MUST_USE;
