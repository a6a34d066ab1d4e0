#include "cli/stop.h"

#include <errno.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "base/error.h"

static int event = -1;

static void note_signal(int number)
{
	const int saved = errno;

	eventfd_write(event, 1);
	errno = saved;
}

int fl_cli_stop_signal(void)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };
	const struct sigaction action = { .sa_handler = note_signal,
					  .sa_flags = (int)(SA_RESTART | SA_RESETHAND) };
	struct sigaction old;

	event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	for (unsigned i = 0; event >= 0 && i < FL_COUNT(numbers); i++)
		if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
			sigaction(numbers[i], &action, NULL);
	return event;
}
