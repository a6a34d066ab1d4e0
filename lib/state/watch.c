#include "state/watch.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"

#define POLL_MILLISECONDS 250

int fl_watch_open(const char *path)
{
	const int watch = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	char *folder = fl_path_parent(path);

	/* If the file is missing, watch its folder, though other files then wake us too. */
	if (watch >= 0 && inotify_add_watch(watch, path, IN_MODIFY | IN_ATTRIB) < 0)
		inotify_add_watch(watch, folder, IN_MODIFY | IN_MOVED_TO);
	free(folder);
	return watch;
}

void fl_watch_wait(int watch, double deadline)
{
	struct pollfd wanted = { .fd = watch, .events = POLLIN };
	const int left = fl_milliseconds_until(deadline);
	char events[4096];

	if (poll(&wanted, 1, FL_MIN(left, POLL_MILLISECONDS)) > 0)
		while (read(watch, events, sizeof(events)) > 0)
			;
}
