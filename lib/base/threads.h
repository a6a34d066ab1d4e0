/* Fork and join. */
#pragma once

#define FL_THREADS_MAX 256

/* The CPUs that this process may run on, from 1 to FL_THREADS_MAX. */
unsigned fl_cpu_count(void);
/* Call work(context, i) for each i below `count`, side by side, and wait for all. The calls
 * must not wait for one another: where no thread can be had, they run in turn. */
void fl_parallel(unsigned count, void (*work)(void *context, unsigned index), void *context);
