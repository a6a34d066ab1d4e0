/* Clocks and sleeping. Times are in seconds. */
#pragma once

/* The clock for deadlines, which never steps back. */
double fl_monotonic(void);
/* The clock for records: Unix time, to the millisecond. */
double fl_wall_clock(void);
void fl_sleep(double seconds);
/* What is left until a deadline on fl_monotonic, as poll() wants it: 0 once it has passed. */
int fl_milliseconds_until(double deadline);
