#include "base/clock.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <time.h>

static double read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double fl_monotonic(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

double fl_wall_clock(void)
{
	return floor(read_clock(CLOCK_REALTIME) * 1000) / 1000;
}

void fl_sleep(double seconds)
{
	struct timespec left = { (time_t)seconds, (long)((seconds - floor(seconds)) * 1e9) };

	while (seconds > 0 && nanosleep(&left, &left) != 0 && errno == EINTR)
		continue;
}

int fl_milliseconds_until(double deadline)
{
	const double left = ceil((deadline - fl_monotonic()) * 1000);

	return left <= 0 ? 0 : left < INT_MAX ? (int)left : INT_MAX;
}
