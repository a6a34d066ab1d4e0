/* Listening and connecting. Every descriptor is non-blocking and close-on-exec. */
#pragma once
#include <sys/types.h>

#include "net/address.h"

#define FL_LISTENER_FDS 4 /* A name may have several addresses. */

struct fl_listener {
	struct fl_address address; /* With the real port in place of 0. */
	int fds[FL_LISTENER_FDS];
	size_t count;
	ino_t inode; /* Of a Unix socket's file. */
};

/* A Unix socket gets mode 0600 and replaces a stale one. An address that is in use is FL_ELATER.
 * Unless `may_leave_host`, an address beyond loopback is FL_EDENIED. */
enum fl_code fl_listen(struct fl_listener *listener, const struct fl_address *address,
		       bool may_leave_host, struct fl_error *err) FL_MUST_USE;
/* Also removes the socket's file. */
void fl_listener_close(struct fl_listener *listener);
/* Accept a connection on one of the listener's descriptors, or return -1 with errno set. */
int fl_accept(const struct fl_listener *listener, int listening_fd);

/* Try once, until `deadline` on fl_monotonic. After FL_EUNREACHABLE, another try may succeed. */
enum fl_code fl_connect(int *fd, const struct fl_address *address, bool may_leave_host,
			double deadline, struct fl_error *err) FL_MUST_USE;
/* Whether the connection is a Unix socket or on loopback. A tunnel may still lead it elsewhere. */
bool fl_peer_is_here(int fd);
