/* Waiting for a state to change. */
#pragma once

/* A descriptor that turns readable when the file is written, made or replaced; -1 if the
 * system has none to give. The caller closes it. Make it before the look that it follows. */
int fl_watch_open(const char *path);
/* Return after a change, or at the deadline (on fl_monotonic), or in any case within a quarter
 * of a second: inotify is blind on NFS, and leases end without a write. Accepts -1. */
void fl_watch_wait(int watch, double deadline);
