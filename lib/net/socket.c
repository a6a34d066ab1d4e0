#include "net/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"

#define STREAM (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)
/* The send buffer within one host holds about two blocks. A Unix socket's default is smaller, and
 * TCP's grows until its contents no longer fit the CPU's cache. */
#define LOCAL_SEND_BUFFER (256 << 10)

static void set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

bool fl_peer_is_here(int fd)
{
	struct sockaddr_storage peer = { 0 };
	socklen_t size = sizeof(peer);

	return getpeername(fd, (struct sockaddr *)&peer, &size) == 0 &&
	       fl_is_this_host((struct sockaddr *)&peer);
}

/* Set a connection's options. Keepalive probes notice a vanished peer within two minutes. */
static void tune(int fd, bool is_unix)
{
	if (is_unix || fl_peer_is_here(fd))
		set_option(fd, SOL_SOCKET, SO_SNDBUF, LOCAL_SEND_BUFFER);
	if (is_unix)
		return;
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 30);
	set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 10);
	set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, 9);
}

/* Open the folder that holds `path`, or return -1. */
static int open_parent(const char *path, int flags)
{
	char *parent = fl_path_parent(path);
	const int fd = open(parent, flags | O_DIRECTORY | O_CLOEXEC);

	free(parent);
	return fd;
}

/* Returns 0 or an errno. A path too long for sun_path is reached through /proc/self/fd. */
static int bind_or_connect(int fd, const char *path, bool binds)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	const int room = sizeof(name.sun_path);
	int folder = -1, error = 0;

	if (snprintf(name.sun_path, room, "%s", path) >= room) {
		if ((folder = open_parent(path, O_PATH)) < 0)
			return errno;
		if (snprintf(name.sun_path, room, "/proc/self/fd/%d/%s", folder,
			     fl_path_name(path)) >= room)
			error = ENAMETOOLONG;
	}
	if (!error && (binds ? bind(fd, (struct sockaddr *)&name, sizeof(name)) :
			       connect(fd, (struct sockaddr *)&name, sizeof(name))) != 0)
		error = errno;
	fl_close(&folder);
	return error;
}

/* connect_path and connect_tcp return 0 or an errno, and leave *fd open only on success. */
static int connect_path(int *fd, const char *path)
{
	const int error =
		(*fd = socket(AF_UNIX, STREAM, 0)) < 0 ? errno : bind_or_connect(*fd, path, false);

	if (error)
		fl_close(fd);
	return error;
}

static int await_connection(int fd, double deadline)
{
	struct pollfd wait = { .fd = fd, .events = POLLOUT };
	int ready, error = ETIMEDOUT;
	socklen_t size = sizeof(error);

	while ((ready = poll(&wait, 1, fl_milliseconds_until(deadline))) < 0 && errno == EINTR)
		;
	if (ready > 0)
		getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size);
	return error;
}

/* TCP connects a socket to itself if the kernel happens to give it the local port that it dials. */
static bool is_own_peer(int fd)
{
	struct sockaddr_storage own = { 0 }, peer = { 0 };
	socklen_t own_size = sizeof(own), peer_size = sizeof(peer);

	return getsockname(fd, (struct sockaddr *)&own, &own_size) == 0 &&
	       getpeername(fd, (struct sockaddr *)&peer, &peer_size) == 0 &&
	       memcmp(&own, &peer, own_size) == 0;
}

static int connect_tcp(int *fd, const struct addrinfo *to, double deadline)
{
	int error = 0;

	if ((*fd = socket(to->ai_family, STREAM, 0)) < 0)
		return errno;
	if (connect(*fd, to->ai_addr, to->ai_addrlen) != 0)
		error = errno == EINPROGRESS ? await_connection(*fd, deadline) : errno;
	if (!error && is_own_peer(*fd))
		error = ECONNREFUSED;
	if (error)
		fl_close(fd);
	return error;
}

enum fl_code fl_connect(int *fd, const struct fl_address *address, bool may_leave_host,
			double deadline, struct fl_error *err)
{
	struct addrinfo *found;
	int error = EADDRNOTAVAIL;

	*fd = -1;
	if (address->is_path) {
		error = connect_path(fd, address->text);
	} else {
		FL_TRY(fl_address_resolve(address, may_leave_host, &found, err));
		for (const struct addrinfo *at = found; at && error; at = at->ai_next) {
			const double half_way = (fl_monotonic() + deadline) / 2;

			error = connect_tcp(fd, at, at->ai_next ? half_way : deadline);
		}
		freeaddrinfo(found);
	}
	if (error)
		return fl_fail(err, error == EACCES ? FL_EDENIED : FL_EUNREACHABLE, "%s: %s",
			       address->text, strerror(error));
	tune(*fd, address->is_path);
	return FL_OK;
}

static bool is_stale_socket(const char *path)
{
	struct stat file;
	int probe = -1;
	const bool is_stale = lstat(path, &file) == 0 && S_ISSOCK(file.st_mode) &&
			      connect_path(&probe, path) == ECONNREFUSED;

	fl_close(&probe);
	return is_stale;
}

static int listen_on_path(struct fl_listener *listener)
{
	const char *path = listener->address.text;
	const int fd = socket(AF_UNIX, STREAM, 0);
	struct stat file;

	if (fd < 0)
		return errno;
	listener->fds[listener->count++] = fd;
	fchmod(fd, 0600); /* bind gives the socket's file this mode. */
	if (is_stale_socket(path))
		unlink(path);
	if (lstat(path, &file) == 0 && !S_ISSOCK(file.st_mode))
		return EEXIST;

	const int error = bind_or_connect(fd, path, true);

	if (error)
		return error;
	if (listen(fd, SOMAXCONN) != 0 || lstat(path, &file) != 0)
		return errno;
	listener->inode = file.st_ino;
	return 0;
}

/* A socket looks stale between bind and listen, so starting servers lock the folder meanwhile. */
static int listen_on_path_locked(struct fl_listener *listener)
{
	int folder = open_parent(listener->address.text, O_RDONLY);
	struct fl_error ignored;

	if (folder >= 0 && fl_lock(folder, "", LOCK_EX, 1, &ignored) != FL_OK)
		fl_close(&folder); /* Another program holds the lock, so go on without it. */

	const int error = listen_on_path(listener);

	fl_close(&folder);
	return error;
}

static int listen_on_port(struct fl_listener *listener, const struct addrinfo *at)
{
	union {
		struct sockaddr any;
		struct sockaddr_in ipv4;
		struct sockaddr_in6 ipv6;
	} name = { 0 };
	in_port_t *port = at->ai_family == AF_INET ? &name.ipv4.sin_port : &name.ipv6.sin6_port;
	socklen_t size = FL_MIN(at->ai_addrlen, sizeof(name));
	const int fd = socket(at->ai_family, STREAM, 0);

	if (fd < 0)
		return errno;
	memcpy(&name, at->ai_addr, size);
	*port = htons(listener->address.port);
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	if (bind(fd, &name.any, size) != 0 || listen(fd, SOMAXCONN) != 0 ||
	    getsockname(fd, &name.any, &size) != 0) {
		const int error = errno;

		close(fd);
		return error;
	}
	fl_address_set_port(&listener->address, ntohs(*port));
	listener->fds[listener->count++] = fd;
	return 0;
}

/* One address is enough: a name's others may repeat it, or be of a family that this host lacks. */
static int listen_on_each(struct fl_listener *listener, const struct addrinfo *found)
{
	int error = EADDRNOTAVAIL;

	for (; found && listener->count < FL_LISTENER_FDS; found = found->ai_next) {
		error = listen_on_port(listener, found);
		if (error == EADDRINUSE && listener->count == 0)
			break;
	}
	return listener->count > 0 ? 0 : error;
}

enum fl_code fl_listen(struct fl_listener *listener, const struct fl_address *address,
		       bool may_leave_host, struct fl_error *err)
{
	struct addrinfo *found;
	int error;

	*listener = (struct fl_listener){ .address = *address };
	if (address->is_path) {
		error = listen_on_path_locked(listener);
	} else {
		FL_TRY(fl_address_resolve(address, may_leave_host, &found, err));
		error = listen_on_each(listener, found);
		freeaddrinfo(found);
	}
	if (!error)
		return FL_OK;
	fl_listener_close(listener);
	if (error == EADDRINUSE)
		return fl_fail(err, FL_ELATER, "%s: another server listens there", address->text);
	errno = error;
	return fl_fail_errno(err, "%s: cannot listen", address->text);
}

void fl_listener_close(struct fl_listener *listener)
{
	struct stat file;

	if (listener->inode && lstat(listener->address.text, &file) == 0 &&
	    file.st_ino == listener->inode)
		unlink(listener->address.text);
	listener->inode = 0;
	while (listener->count > 0)
		fl_close(&listener->fds[--listener->count]);
}

int fl_accept(const struct fl_listener *listener, int listening_fd)
{
	const int fd = accept4(listening_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd >= 0)
		tune(fd, listener->address.is_path);
	return fd;
}
