/* Turning the signals that ask a command to stop into an event that its loop can poll. */
#pragma once

/* A descriptor that turns readable at SIGINT, SIGTERM or SIGHUP, and stays so. The same signal a
 * second time ends the process at once, and one that is ignored, as under nohup, remains so. */
int fl_cli_stop_signal(void);
