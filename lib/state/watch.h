/* Waiting for a state to change. */
#pragma once

/* A descriptor that turns readable when the file is written, made or replaced, or -1 if inotify is
 * unavailable. The caller closes it. Open it before reading the state, to miss no change. */
int fl_watch_open(const char *path);
/* Return after a change, or at the deadline (on fl_monotonic), or in any case within a quarter
 * of a second: inotify is blind on NFS, and leases end without a write. Accepts -1. */
void fl_watch_wait(int watch, double deadline);
