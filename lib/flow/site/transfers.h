/* DIR/transfers.log, which has a record for all that a site sends or receives. Each is written
 * before the thing leaves or is used, so the log may list one twice, but misses none. */
#pragma once
#include "flow/site/context.h"

struct fl_transfer {
	const char *run; /* NULL if it belongs to no run. */
	uint32_t round;
	bool is_sent;
	const char *peer;
};

/* The coordinator's name in the log: that of its admin if that is proven. */
const char *fl_coordinator_name(const struct fl_orders *orders);

enum fl_code fl_log_letter(const struct fl_site *site, struct fl_transfer transfer,
			   const char *item, const struct fl_buffer *text,
			   struct fl_error *err) FL_MUST_USE;
enum fl_code fl_log_model(const struct fl_site *site, struct fl_transfer transfer,
			  const struct fl_model_digest *model, struct fl_error *err) FL_MUST_USE;
