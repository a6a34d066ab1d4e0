/* The command that a server lives for. */
#pragma once
#include <sys/types.h>

#include "base/error.h"

/* Start it with FL_SERVER naming `address` in a form that works from any folder. */
enum fl_code fl_command_start(pid_t *child, char **command, const char *address,
			      struct fl_error *err) FL_MUST_USE;
/* -1 while it runs, else its status as a shell gives it: 128 plus a signal that killed it. */
int fl_command_status(pid_t child);
