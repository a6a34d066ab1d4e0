/* A server's log on stderr, which never makes the server wait. What stderr does not take is kept,
 * up to a limit; beyond that, lines are dropped and counted. For one thread only. */
#pragma once
#include "base/error.h"

/* A whole line, or "" to go on with those that are kept. */
void fl_stderr_log(const char *line);
/* Its warnings go the same way. */
extern const struct fl_observer fl_stderr_log_observer;
/* Give stderr a last second to take the rest. */
void fl_stderr_log_close(void);
