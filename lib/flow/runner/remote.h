/* The runner whose tasks are done at sites, through a server's mailboxes.
 *
 * A site puts a task's model on the server before its result, so the model outlives its maker.
 * The runner connects again when the link breaks, and sends again what was lost or altered. */
#pragma once
#include "flow/runner/runner.h"
#include "net/dial.h"

struct fl_remote_options {
	const struct fl_endpoint *endpoint;
	bool is_private; /* A private run needs an admin's kit, even on a Unix socket. */
	const struct fl_observer *observer;
};

/* Connect to the server. *runner is NULL on failure. */
enum fl_code fl_remote_runner_new(struct fl_runner **runner, const struct fl_run_context *run,
				  const struct fl_remote_options *options,
				  struct fl_error *err) FL_MUST_USE;
