/* The whole server, as fl-serve(1) runs it. */
#pragma once
#include "net/dial.h"
#include "serve/core/options.h"

/* Serve until SIGTERM, SIGINT or SIGHUP, or until the command ends: *status is then its exit
 * status. It takes over those signals and SIGCHLD. */
enum fl_code fl_serve(const struct fl_serve_options *options, int *status,
		      struct fl_error *err) FL_MUST_USE;

/* Ask a running server to forget a group, run or site. FL_NO if it knows none of that name, and
 * FL_ELATER if that one is in use. */
enum fl_code fl_serve_forget(const struct fl_endpoint *endpoint, const char *kind, const char *name,
			     struct fl_error *err) FL_MUST_USE;
