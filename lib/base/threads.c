#include "base/threads.h"

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/memory.h"

struct worker {
	void (*work)(void *context, unsigned index);
	void *context;
	unsigned index;
	bool has_thread;
	pthread_t thread;
};

unsigned fl_cpu_count(void)
{
	cpu_set_t cpus;

	if (sched_getaffinity(0, sizeof(cpus), &cpus) != 0)
		return 1;

	const int count = CPU_COUNT(&cpus);

	return (unsigned)FL_MIN(count, FL_THREADS_MAX);
}

static void *run_worker(void *argument)
{
	const struct worker *worker = argument;

	worker->work(worker->context, worker->index);
	return NULL;
}

void fl_parallel(unsigned count, void (*work)(void *context, unsigned index), void *context)
{
	struct worker *workers = fl_alloc(count, sizeof(*workers));

	for (unsigned i = 1; i < count; i++) {
		workers[i] = (struct worker){ .work = work, .context = context, .index = i };
		workers[i].has_thread =
			pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]) == 0;
	}
	for (unsigned i = 0; i < count; i++)
		if (workers[i].has_thread)
			pthread_join(workers[i].thread, NULL);
		else
			work(context, i);
	free(workers);
}
