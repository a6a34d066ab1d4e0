#include "serve/command.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"

/* A wildcard can be listened on, but not dialled. */
static char *address_to_dial(const char *address)
{
	char *path = strchr(address, '/') ? realpath(address, NULL) : NULL;

	if (path)
		return path;
	if (fl_text_starts(address, "0.0.0.0:"))
		return fl_format("127.0.0.1%s", strrchr(address, ':'));
	if (fl_text_starts(address, "[::]:"))
		return fl_format("[::1]%s", strrchr(address, ':'));
	return fl_strdup(address);
}

enum fl_code fl_command_start(pid_t *child, char **command, const char *address,
			      struct fl_error *err)
{
	char *server = address_to_dial(address);
	posix_spawnattr_t attributes;
	sigset_t ignored_here;

	setenv("FL_SERVER", server, 1);
	free(server);
	sigemptyset(&ignored_here);
	sigaddset(&ignored_here, SIGPIPE);
	sigaddset(&ignored_here, SIGXFSZ);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigdefault(&attributes, &ignored_here);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);

	const int error = posix_spawnp(child, command[0], NULL, &attributes, command, environ);

	posix_spawnattr_destroy(&attributes);
	errno = error;
	return error ? fl_fail_input(err, "%s", command[0]) : FL_OK;
}

int fl_command_status(pid_t child)
{
	int status;

	if (waitpid(child, &status, WNOHANG) != child)
		return -1;
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
