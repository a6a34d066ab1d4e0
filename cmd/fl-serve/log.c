#include "log.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "record/record.h"

#define BACKLOG_MAX ((size_t)1 << 20)
#define CATCH_UP 0.02 /* Seconds to keep feeding a reader that has resumed. */
#define LAST_WAIT 1.0

static struct fl_buffer backlog;
static uint64_t dropped;

/* Whole lines where they fit, so that other writers to the same pipe do not split them. */
static size_t next_piece(const char *text, size_t size)
{
	const char *end = size > PIPE_BUF ? memrchr(text, '\n', PIPE_BUF) : NULL;

	return end ? (size_t)(end - text) + 1 : FL_MIN(size, PIPE_BUF);
}

/* O_NONBLOCK would affect every process that shares stderr. Poll instead: a pipe that is ready
 * takes PIPE_BUF bytes without blocking. */
static void write_backlog(double deadline)
{
	struct pollfd log = { .fd = STDERR_FILENO, .events = POLLOUT };
	size_t done = 0;

	while (done < backlog.size && poll(&log, 1, fl_milliseconds_until(deadline)) > 0) {
		const char *rest = backlog.data + done;
		const ssize_t put = write(log.fd, rest, next_piece(rest, backlog.size - done));

		if (put <= 0)
			break;
		done += (size_t)put;
	}
	if (done > 0)
		fl_buffer_drop(&backlog, done);
}

/* Wait until the backlog is half empty, or log lines would alternate with these notes. */
static void note_dropped(void)
{
	if (dropped == 0 || backlog.size > BACKLOG_MAX / 2)
		return;
	fl_put_real(&backlog, "time", fl_wall_clock());
	fl_put(&backlog, "event", "dropped");
	fl_put_u64(&backlog, "lines", dropped);
	fl_put_end(&backlog);
	dropped = 0;
}

void fl_stderr_log(const char *line)
{
	note_dropped();
	if (dropped == 0 && backlog.size < BACKLOG_MAX)
		fl_buffer_add_text(&backlog, line);
	else if (*line)
		dropped++;

	const size_t before = backlog.size;

	write_backlog(0);
	if (!*line && backlog.size < before)
		write_backlog(fl_monotonic() + CATCH_UP);
}

static void warn(void *context, const char *message)
{
	char *line = fl_format("%s: %s\n", program_invocation_short_name, message);

	fl_stderr_log(line);
	free(line);
}

const struct fl_observer fl_stderr_log_observer = { .warn = warn };

void fl_stderr_log_close(void)
{
	const double deadline = fl_monotonic() + LAST_WAIT;

	write_backlog(deadline);
	note_dropped();
	write_backlog(deadline);
	fl_buffer_free(&backlog);
}
