/* The whole server, as fl-serve(1) runs it. */
#pragma once
#include "serve/core/options.h"

/* Serve until SIGTERM, SIGINT or SIGHUP, or until the command ends: *status is then its exit
 * status. It takes over those signals and SIGCHLD. */
enum fl_code fl_serve(const struct fl_serve_options *options, int *status,
		      struct fl_error *err) FL_MUST_USE;
