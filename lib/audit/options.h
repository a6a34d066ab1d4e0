/* The options of fl-audit(1). */
#pragma once
#include <stdbool.h>

#include "base/error.h"

struct fl_audit_options {
	const char *authority; /* The path of the CA's certificate. */
	const char *run; /* NULL: every signed run. */
	const char *out, *site; /* The run's folder, and a site's. Either may be NULL. */
	bool recomputes;
	const struct fl_observer *observer;
};
