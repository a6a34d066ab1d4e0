#include "serve/serve.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/output.h"
#include "base/text.h"
#include "serve/collective/groups.h"
#include "serve/collective/native.h"
#include "serve/core/acceptor.h"
#include "serve/core/connections.h"
#include "serve/core/quota.h"
#include "serve/core/services.h"
#include "serve/grpc/grpc.h"
#include "serve/mailbox/mail.h"

/* The first check comes this long after the start, so that callers can return after a long stop. */
#define EXPIRY_INTERVAL 3600.0

/* The groups come before their two front ends, the native one and gRPC. */
static const struct fl_service *const services[] = {
	&fl_groups_service,
	&fl_native_service,
	&fl_grpc_service,
	&fl_mail_service,
};
static const int signals[] = { SIGTERM, SIGINT, SIGHUP, SIGCHLD };

/* The server, and the state that only its start-up and shutdown need. */
struct process {
	struct fl_server server;
	struct event *on_signal[FL_COUNT(signals)], *every_second, *expiry;
	pid_t child;
	int status;
	bool is_ready;
};

/* A stop signal goes to the command, if there is one, and the server stays for its last calls. */
static void on_signal(int number, short what, void *context)
{
	struct process *process = context;
	int status;

	if (number == SIGCHLD) {
		if (process->child && waitpid(process->child, &status, WNOHANG) == process->child) {
			process->status =
				WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
			event_base_loopbreak(process->server.loop);
		}
	} else if (process->child) {
		kill(process->child, number);
	} else {
		event_base_loopbreak(process->server.loop);
	}
}

static void on_second(int fd, short what, void *context)
{
	struct fl_server *server = context;

	fl_server_clock(server);
	fl_connections_check(server);
	if (server->options->log)
		server->options->log("");
}

static void on_expiry(int fd, short what, void *context)
{
	struct fl_server *server = context;

	fl_services_expire(server, fl_wall_clock() - server->options->expire);
}

static bool is_nohup(int number)
{
	struct sigaction action;

	return number == SIGHUP && sigaction(number, NULL, &action) == 0 &&
	       action.sa_handler == SIG_IGN;
}

static enum fl_code open_loop(struct process *process, struct fl_error *err)
{
	struct fl_server *server = &process->server;

	if (!(server->loop = event_base_new()))
		return fl_fail_errno(err, "event loop");
	signal(SIGPIPE, SIG_IGN); /* The log's reader may go away. */
	for (size_t i = 0; i < FL_COUNT(signals); i++) {
		process->on_signal[i] = fl_event_new(server->loop, signals[i],
						     EV_SIGNAL | EV_PERSIST, on_signal, process);
		if (!is_nohup(signals[i]))
			event_add(process->on_signal[i], NULL);
	}
	process->every_second = fl_event_new(server->loop, -1, EV_PERSIST, on_second, server);
	fl_event_after(process->every_second, 1);
	return fl_workers_open(&server->workers, server->loop, err);
}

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

/* FL_SERVER tells the command the address, in a form that works from any folder. */
static enum fl_code start_command(pid_t *child, char **command, const char *address,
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

static enum fl_code announce(struct process *process, struct fl_error *err)
{
	const struct fl_serve_options *options = process->server.options;
	struct fl_buffer addresses = { 0 };
	enum fl_code code = FL_OK;

	fl_acceptors_list(&process->server, &addresses);
	if (options->ready_file)
		code = fl_write_file(options->ready_file, addresses.data, addresses.size,
				     FL_OUTPUT_NO_SYNC, err);
	process->is_ready = code == FL_OK;
	if (code == FL_OK && options->command) {
		fl_buffer_resize(&addresses, strcspn(fl_buffer_text(&addresses), "\n"));
		code = start_command(&process->child, options->command, addresses.data, err);
	}
	fl_buffer_free(&addresses);
	return code;
}

/* Only a regular file is removed: the ready file may be a pipe or a device. */
static void remove_ready_file(const char *path)
{
	struct stat file;

	if (path && lstat(path, &file) == 0 && S_ISREG(file.st_mode))
		unlink(path);
}

/* Call this after starting the command, so that the command keeps the user's limit on files. */
static void prepare_for_load(void)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	/* Keep freed blocks for reuse, since fresh pages cost more than copying into them. */
	mallopt(M_MMAP_THRESHOLD, 2 << 20);
	mallopt(M_TRIM_THRESHOLD, 16 << 20);
}

static enum fl_code start(struct process *process, struct fl_error *err)
{
	struct fl_server *server = &process->server;
	const struct fl_serve_options *options = server->options;
	const struct fl_tls_options tls = { .kit = options->kit,
					    .server = true,
					    .observer = options->observer };

	if (options->kit)
		FL_TRY(fl_tls_open(&server->tls, &tls, err));
	FL_TRY(open_loop(process, err));
	FL_TRY(fl_spool_open(&server->spool, options->spool, !options->no_sync, err));
	for (size_t i = 0; i < options->listen_count; i++)
		FL_TRY(fl_acceptor_open(server, options->listen[i], server->tls != NULL,
					fl_connection_accept, server, err));
	remove_ready_file(options->ready_file);
	FL_TRY(fl_services_open(server, services, FL_COUNT(services), err));
	process->expiry = fl_event_new(server->loop, -1, EV_PERSIST, on_expiry, server);
	fl_event_after(process->expiry, FL_MIN(options->expire, EXPIRY_INTERVAL));
	FL_TRY(announce(process, err));
	prepare_for_load();
	return FL_OK;
}

static void stop(struct process *process)
{
	struct fl_server *server = &process->server;

	if (process->is_ready)
		remove_ready_file(server->options->ready_file);
	fl_acceptors_close(server);
	fl_connections_close(server);
	fl_services_close(server);
	fl_workers_close(server->workers);
	fl_quota_close(server);
	fl_spool_close(&server->spool);
	fl_tls_free(server->tls);
	for (size_t i = 0; i < FL_COUNT(signals); i++)
		fl_event_free(process->on_signal[i]);
	fl_event_free(process->every_second);
	fl_event_free(process->expiry);
	if (server->loop)
		event_base_free(server->loop);
	fl_buffer_free(&server->log_line);
}

enum fl_code fl_serve(const struct fl_serve_options *options, int *status, struct fl_error *err)
{
	struct process process = { .server.options = options };

	TAILQ_INIT(&process.server.connections);
	STAILQ_INIT(&process.server.acceptors);

	enum fl_code code = start(&process, err);

	if (code == FL_OK && event_base_dispatch(process.server.loop) < 0)
		code = fl_fail_errno(err, "event loop");
	if (code == FL_OK) {
		fl_server_log_begin(&process.server, "stopping");
		fl_server_log_end(&process.server);
	}
	stop(&process);
	*status = process.status;
	return code;
}
