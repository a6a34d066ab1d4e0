/* Time, in seconds. */
#pragma once

/* For deadlines: it never steps back. */
double fl_monotonic(void);
/* For records: Unix time, to the millisecond. */
double fl_wall_clock(void);
void fl_sleep(double seconds);
/* What is left until a deadline on fl_monotonic, as poll() wants it: 0 once it has passed. */
int fl_milliseconds_until(double deadline);
