/* Running a function on several threads, and waiting for them all. */
#pragma once

#define FL_THREADS_MAX 256

/* The CPUs that this process may run on, from 1 to FL_THREADS_MAX. */
unsigned fl_cpu_count(void);
/* Call work(context, i) for each i below `count`, in parallel, and wait for all. The calls must not
 * wait for one another: if no thread can be started, they run in turn. */
void fl_parallel(unsigned count, void (*work)(void *context, unsigned index), void *context);
