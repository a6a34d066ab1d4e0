#include "serve/core/workers.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/threads.h"

#define THREADS_MAX 16
#define THREADS_FOR_THE_DISK 4

STAILQ_HEAD(jobs, fl_job);

struct fl_workers {
	pthread_mutex_t lock;
	pthread_cond_t has_work;
	struct jobs waiting, finished; /* These and is_closing are under the lock. */
	bool is_closing;
	size_t unfinished; /* Submitted, and not yet done. */
	int wakeup_fd; /* An eventfd, written when `finished` gains a job. */
	struct event *on_wakeup;
	pthread_t threads[THREADS_MAX];
	size_t thread_count, thread_limit;
};

static void run_first(struct fl_workers *workers)
{
	struct fl_job *job = STAILQ_FIRST(&workers->waiting);

	STAILQ_REMOVE_HEAD(&workers->waiting, queue);
	pthread_mutex_unlock(&workers->lock);
	job->run(job);
	pthread_mutex_lock(&workers->lock);
	STAILQ_INSERT_TAIL(&workers->finished, job, queue);
	eventfd_write(workers->wakeup_fd, 1);
}

static void *work(void *context)
{
	struct fl_workers *workers = context;

	pthread_mutex_lock(&workers->lock);
	while (!workers->is_closing) {
		if (STAILQ_EMPTY(&workers->waiting))
			pthread_cond_wait(&workers->has_work, &workers->lock);
		else
			run_first(workers);
	}
	pthread_mutex_unlock(&workers->lock);
	return NULL;
}

static void collect(int wakeup_fd, short what, void *context)
{
	struct fl_workers *workers = context;
	struct jobs finished = STAILQ_HEAD_INITIALIZER(finished);
	struct fl_job *job;
	eventfd_t count;

	eventfd_read(wakeup_fd, &count);
	pthread_mutex_lock(&workers->lock);
	STAILQ_CONCAT(&finished, &workers->finished);
	pthread_mutex_unlock(&workers->lock);
	while ((job = STAILQ_FIRST(&finished))) {
		STAILQ_REMOVE_HEAD(&finished, queue);
		workers->unfinished--;
		job->done(job);
	}
}

enum fl_code fl_workers_open(struct fl_workers **out, struct event_base *loop, struct fl_error *err)
{
	const int wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	if (wakeup_fd < 0)
		return fl_fail_errno(err, "eventfd");

	struct fl_workers *workers = *out = fl_alloc(1, sizeof(*workers));

	pthread_mutex_init(&workers->lock, NULL);
	pthread_cond_init(&workers->has_work, NULL);
	STAILQ_INIT(&workers->waiting);
	STAILQ_INIT(&workers->finished);
	workers->thread_limit = FL_MIN(fl_cpu_count() + THREADS_FOR_THE_DISK, THREADS_MAX);
	workers->wakeup_fd = wakeup_fd;
	workers->on_wakeup = fl_event_new(loop, wakeup_fd, EV_READ | EV_PERSIST, collect, workers);
	event_add(workers->on_wakeup, NULL);
	return FL_OK;
}

/* Workers block every signal, so that the loop's thread gets them all. */
static void add_thread(struct fl_workers *workers)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (pthread_create(&workers->threads[workers->thread_count], NULL, work, workers) == 0)
		workers->thread_count++;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void fl_workers_submit(struct fl_workers *workers, struct fl_job *job)
{
	if (++workers->unfinished > workers->thread_count &&
	    workers->thread_count < workers->thread_limit)
		add_thread(workers);
	pthread_mutex_lock(&workers->lock);
	STAILQ_INSERT_TAIL(&workers->waiting, job, queue);
	if (workers->thread_count == 0) /* No thread could be started, so run it on the loop. */
		run_first(workers);
	pthread_mutex_unlock(&workers->lock);
	pthread_cond_signal(&workers->has_work);
}

void fl_workers_drain(struct fl_workers *workers)
{
	while (workers->unfinished > 0) {
		poll(&(struct pollfd){ .fd = workers->wakeup_fd, .events = POLLIN }, 1, -1);
		collect(workers->wakeup_fd, 0, workers);
	}
}

void fl_workers_close(struct fl_workers *workers)
{
	if (!workers)
		return;
	fl_workers_drain(workers);
	pthread_mutex_lock(&workers->lock);
	workers->is_closing = true;
	pthread_cond_broadcast(&workers->has_work);
	pthread_mutex_unlock(&workers->lock);
	for (size_t i = 0; i < workers->thread_count; i++)
		pthread_join(workers->threads[i], NULL);
	fl_event_free(workers->on_wakeup);
	fl_close(&workers->wakeup_fd);
	pthread_cond_destroy(&workers->has_work);
	pthread_mutex_destroy(&workers->lock);
	free(workers);
}
