/* A server's log on stderr, which never makes the server wait. What stderr does not take is kept,
 * up to a limit; beyond that, lines are dropped and counted. For one thread only. */
#pragma once
#include "base/error.h"

/* Log a whole line. "" only writes more of the backlog. */
void fl_stderr_log(const char *line);
/* An observer whose warnings go to this log. */
extern const struct fl_observer fl_stderr_log_observer;
/* Wait up to a second for stderr to take the backlog. */
void fl_stderr_log_close(void);
