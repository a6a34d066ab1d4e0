/* Running a user's command for the shell, such as a hook, on some records. */
#pragma once
#include "base/buffer.h"

struct fl_shell_call {
	const char *flag, *command; /* The option that gave the command, and the command. */
	const struct fl_buffer *input;
	const struct fl_buffer *variables; /* As for fl_add_environment. */
	double time_limit;
	int stop; /* The command is aborted when this descriptor is readable. May be -1. */
	const struct fl_observer *observer;
};

/* Append what it prints to `answer`, or if that is NULL, count it among its messages. Those become
 * warnings. If it fails or is aborted, that is FL_ELATER, with a message that starts "it". */
enum fl_code fl_shell_run(const struct fl_shell_call *call, struct fl_buffer *answer,
			  struct fl_error *err) FL_MUST_USE;
