#include "cli/progress.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

#define BAR_WIDTH 20

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static double next_draw;
static bool is_shown;

static void draw(const char *what, uint64_t done, uint64_t total)
{
	const double share = total ? (double)FL_MIN(done, total) / (double)total : 0;
	struct winsize window;
	char line[256];
	size_t width = 80;

	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0)
		width = FL_MIN(window.ws_col, sizeof(line));
	/* A line that wrapped could not be erased. */
	snprintf(line, width, "%s: [%-*.*s] %3.0f%% %s", program_invocation_short_name, BAR_WIDTH,
		 (int)(share * BAR_WIDTH), "####################", share * 100, what);
	fl_text_make_printable(line);
	fprintf(stderr, "\r%s\033[K", line);
	is_shown = true;
}

void fl_progress_draw(void *context, const char *what, uint64_t done, uint64_t total)
{
	if (pthread_mutex_trylock(&mutex) != 0)
		return;

	const double now = fl_monotonic();

	if (next_draw == 0) {
		next_draw = now + 0.5;
	} else if (now >= next_draw) {
		next_draw = now + 0.1;
		if (isatty(STDERR_FILENO) && !fl_text_is(getenv("TERM"), "dumb"))
			draw(what, done, total);
	}
	pthread_mutex_unlock(&mutex);
}

void fl_progress_erase(void)
{
	pthread_mutex_lock(&mutex);
	if (is_shown)
		fputs("\r\033[K", stderr);
	is_shown = false;
	pthread_mutex_unlock(&mutex);
}
