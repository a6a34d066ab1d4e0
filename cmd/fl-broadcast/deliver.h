/* fl-broadcast without a server: read clients, deliver to each, and pass their records on. */
#pragma once
#include "cli/records.h"

struct fl_cli_delivery {
	const char *path, *pattern;
	struct fl_input clients; /* Its keys are set here. */
	struct fl_listing listing;
	bool no_sync;
};

enum fl_code fl_cli_deliver(const struct fl_cli_delivery *options,
			    struct fl_error *err) FL_MUST_USE;
