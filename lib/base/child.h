/* Child processes that leave nothing behind.
 *
 * Each command leads a process group, and has a keeper: a process between us and it, which adopts
 * its orphans and ends every one of its descendants, in whatever group, when the command ends or
 * we do. If the keeper is killed too, the kernel kills the command's group. */
#pragma once
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

#define FL_CHILD_GRACE 5.0 /* Seconds from SIGTERM to SIGKILL. */

struct fl_command {
	char *const *arguments, *const *environment; /* Both end with NULL. PATH is searched. */
	int input, output, errors; /* Its standard streams. An `input` of -1 is empty. */
	double time_limit; /* Seconds, after which it is aborted. */
};

struct fl_child {
	pid_t keeper; /* 0 if there is none. */
	int socket; /* A socket that is readable once the command and its descendants have ended. */
};

struct fl_child_end {
	int start_error; /* The errno of a command that could not be started, or 0. */
	int status; /* As from waitpid. */
	bool timed_out;
	double seconds;
};

/* FL_ENOINPUT or FL_EDENIED unless `name` would be found and could be executed. */
enum fl_code fl_command_check(const char *name, struct fl_error *err) FL_MUST_USE;

enum fl_code fl_child_start(struct fl_child *child, const struct fl_command *command,
			    struct fl_error *err) FL_MUST_USE;
/* Send SIGTERM to its group, and after the grace SIGKILL to all. This does not wait. */
void fl_child_abort(const struct fl_child *child);
/* Whether the command itself is blocked in a read of its stdin, as far as /proc tells. */
bool fl_child_awaits_input(const struct fl_child *child);
/* Unless the command succeeded, say why not: FL_ELATER past its time limit, else FL_EDATA. `who`
 * starts the message. */
enum fl_code fl_child_end_check(struct fl_child_end end, const char *who, double time_limit,
				struct fl_error *err);
/* Wait for the end, and release the child. */
struct fl_child_end fl_child_wait(struct fl_child *child);
