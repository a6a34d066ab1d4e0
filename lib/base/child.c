#include "base/child.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"

#define SOCKET 3 /* The keeper's descriptor for its socket to the parent. */
#define PROC_SIZE 512
#define LINGER 1.0 /* Seconds for what outlives the command, such as a tee that must flush. */

struct keeper {
	pid_t command;
	double started, deadline;
	bool has_ended, is_aborting;
	struct fl_child_end end;
};

/* Close all but the standard three and the socket, so that the parent's locks end with the
 * parent. */
static void arrange_descriptors(const struct fl_command *command, int socket_fd)
{
	const int wanted[] = { command->input >= 0 ? command->input : open("/dev/null", O_RDONLY),
			       command->output, command->errors, socket_fd };
	int copies[FL_COUNT(wanted)];

	for (int fd = 0; fd <= SOCKET; fd++)
		copies[fd] = fcntl(wanted[fd], F_DUPFD, SOCKET + 1);
	for (int fd = 0; fd <= SOCKET; fd++)
		dup3(copies[fd], fd, fd == SOCKET ? O_CLOEXEC : 0);
	if (close_range(SOCKET + 1, ~0U, 0) != 0)
		for (int fd = SOCKET + 1, end = getdtablesize(); fd < end; fd++)
			close(fd);
}

/* Without a terminal, a command that asks for a password fails instead of stopping for ever. */
static void leave_terminal(void)
{
	int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (terminal >= 0)
		ioctl(terminal, TIOCNOTTY);
	fl_close(&terminal);
}

static int spawn(pid_t *pid, const struct fl_command *command)
{
	posix_spawnattr_t attributes;
	sigset_t signals;

	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
						      POSIX_SPAWN_SETSIGDEF);
	sigemptyset(&signals);
	posix_spawnattr_setsigmask(&attributes, &signals);
	sigfillset(&signals);
	posix_spawnattr_setsigdefault(&attributes, &signals);
	return posix_spawnp(pid, command->arguments[0], NULL, &attributes, command->arguments,
			    command->environment);
}

/* Have the kernel kill the group when the keeper dies, however that happens. The keeper holds both
 * ends of a pipe, and when one end closes, the kernel signals the owner of the other. */
static void tie_group_to_us(pid_t group)
{
	int ends[2];

	if (pipe(ends) != 0)
		return;
	for (int i = 0; i < 2; i++) {
		fcntl(ends[i], F_SETOWN, -group);
		fcntl(ends[i], F_SETSIG, SIGKILL);
		fcntl(ends[i], F_SETFL, O_ASYNC);
	}
}

/* Reap the children that have ended. True if any is left. */
static bool reap(struct keeper *keeper)
{
	int status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
		if (pid == keeper->command) {
			keeper->has_ended = true;
			keeper->end.status = status;
			keeper->end.seconds = fl_monotonic() - keeper->started;
			if (!keeper->is_aborting)
				keeper->deadline = fl_monotonic() + LINGER;
		}
	return pid == 0;
}

static void begin_abort(struct keeper *keeper)
{
	if (keeper->is_aborting)
		return;
	keeper->is_aborting = true;
	keeper->deadline = fl_monotonic() + FL_CHILD_GRACE;
	kill(-keeper->command, SIGTERM);
	kill(-keeper->command, SIGCONT);
}

/* Return when all have ended, or must be killed. */
static void watch(struct keeper *keeper, int signals)
{
	while (reap(keeper)) {
		struct pollfd polled[] = { { SOCKET, POLLIN }, { signals, POLLIN } };
		struct signalfd_siginfo info;
		char order;

		poll(polled, FL_COUNT(polled), fl_milliseconds_until(keeper->deadline));
		if (polled[0].revents && read(SOCKET, &order, 1) != 1)
			return;
		if (polled[0].revents ||
		    (read(signals, &info, sizeof(info)) > 0 && info.ssi_signo == SIGTERM))
			begin_abort(keeper);
		if (fl_monotonic() < keeper->deadline)
			continue;
		if (keeper->is_aborting || keeper->has_ended)
			return;
		keeper->end.timed_out = true;
		begin_abort(keeper);
	}
}

/* The start of a process's file in /proc, or an empty text. Returns `text`. */
static char *read_proc(char text[PROC_SIZE], pid_t pid, const char *name)
{
	snprintf(text, PROC_SIZE, "/proc/%d/%s", pid, name);

	int fd = open(text, O_RDONLY | O_CLOEXEC);
	const ssize_t size = read(fd, text, PROC_SIZE - 1);

	text[FL_MAX(size, 0)] = '\0';
	fl_close(&fd);
	return text;
}

static pid_t parent_of(pid_t pid)
{
	char text[PROC_SIZE];
	const char *name_end = strrchr(read_proc(text, pid, "stat"), ')');

	return name_end ? (pid_t)strtol(name_end + strlen(") S "), NULL, 10) : 0;
}

/* Kill the keeper's children, whose own children then become the keeper's. False if there was
 * none. */
static bool kill_children(void)
{
	DIR *processes = opendir("/proc");
	const struct dirent *entry;
	bool has_killed = false;

	while (processes && (entry = readdir(processes))) {
		const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid > 0 && parent_of(pid) == getpid() && kill(pid, SIGKILL) == 0)
			has_killed = true;
	}
	if (processes)
		closedir(processes);
	return has_killed;
}

static void kill_descendants(struct keeper *keeper)
{
	if (reap(keeper))
		kill(-keeper->command, SIGKILL);
	while (reap(keeper) && kill_children())
		fl_sleep(0.001);
}

static _Noreturn void keep(const struct fl_command *command, int socket_fd)
{
	struct keeper keeper = { .started = fl_monotonic(), .end.status = SIGKILL };
	sigset_t signals;

	setpgid(0, 0);
	prctl(PR_SET_NAME, "fl-keeper");
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	signal(SIGCHLD, SIG_DFL);
	arrange_descriptors(command, socket_fd);
	leave_terminal();
	keeper.deadline = keeper.started + command->time_limit;
	keeper.end.start_error = spawn(&keeper.command, command);
	if (!keeper.end.start_error) {
		tie_group_to_us(keeper.command);
		sigemptyset(&signals);
		sigaddset(&signals, SIGCHLD);
		sigaddset(&signals, SIGTERM);
		watch(&keeper, signalfd(-1, &signals, SFD_NONBLOCK));
		kill_descendants(&keeper);
	}
	_exit(send(SOCKET, &keeper.end, sizeof(keeper.end), MSG_NOSIGNAL) < 0);
}

enum fl_code fl_child_start(struct fl_child *child, const struct fl_command *command,
			    struct fl_error *err)
{
	sigset_t all, before;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
		return fl_fail_errno(err, "starting %s", command->arguments[0]);
	/* No handler of ours may run in the keeper. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	const pid_t pid = fork();

	if (pid == 0)
		keep(command, ends[1]);

	const enum fl_code code =
		pid < 0 ? fl_fail_errno(err, "starting %s", command->arguments[0]) : FL_OK;

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	close(ends[1]);
	if (code == FL_OK)
		*child = (struct fl_child){ pid, ends[0] };
	else
		close(ends[0]);
	return code;
}

void fl_child_abort(const struct fl_child *child)
{
	send(child->socket, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

bool fl_child_awaits_input(const struct fl_child *child)
{
	char name[PROC_SIZE], text[PROC_SIZE];

	snprintf(name, sizeof(name), "task/%d/children", child->keeper);

	const pid_t command = (pid_t)strtol(read_proc(text, child->keeper, name), NULL, 10);

	snprintf(name, sizeof(name), "%d 0x0 ", SYS_read);
	return strncmp(read_proc(text, command, "syscall"), name, strlen(name)) == 0;
}

struct fl_child_end fl_child_wait(struct fl_child *child)
{
	struct fl_child_end end;

	if (TEMP_FAILURE_RETRY(recv(child->socket, &end, sizeof(end), MSG_WAITALL)) != sizeof(end))
		end = (struct fl_child_end){ .status = SIGKILL }; /* Its keeper was killed. */
	fl_close(&child->socket);
	TEMP_FAILURE_RETRY(waitpid(child->keeper, NULL, 0));
	child->keeper = 0;
	return end;
}

static bool is_executable(const char *path)
{
	struct stat status;

	if (stat(path, &status) != 0)
		return false;
	errno = EACCES;
	return S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

enum fl_code fl_command_check(const char *name, struct fl_error *err)
{
	const char *folders = getenv("PATH");
	bool is_found = false;

	if (strchr(name, '/'))
		return is_executable(name) ? FL_OK : fl_fail_input(err, "%s", name);
	for (const char *at = folders ? folders : "/bin:/usr/bin"; at && !is_found;) {
		const int length = (int)strcspn(at, ":");
		char *path = fl_format("%.*s%s%s", length, at, length ? "/" : "", name);

		is_found = is_executable(path);
		free(path);
		at = at[length] ? at + length + 1 : NULL;
	}
	if (is_found)
		return FL_OK;
	return fl_fail(err, FL_ENOINPUT, "%s: no such command in PATH%s", name,
		       is_executable(name) ? "; for the one in this folder, put ./ before it" : "");
}

enum fl_code fl_child_end_check(struct fl_child_end end, const char *who, double time_limit,
				struct fl_error *err)
{
	if (end.start_error)
		return fl_fail(err, FL_EDATA, "%s could not be started: %s", who,
			       strerror(end.start_error));
	if (end.timed_out)
		return fl_fail(err, FL_ELATER, "%s ran past the time limit of %gs", who,
			       time_limit);
	if (WIFSIGNALED(end.status))
		return fl_fail(err, FL_EDATA, "%s was ended by signal %d (%s)", who,
			       WTERMSIG(end.status), strsignal(WTERMSIG(end.status)));
	if (WEXITSTATUS(end.status))
		return fl_fail(err, FL_EDATA, "%s exited with status %d", who,
			       WEXITSTATUS(end.status));
	return FL_OK;
}
