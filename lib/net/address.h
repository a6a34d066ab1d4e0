/* Where to listen or dial: a path with a slash, or HOST:PORT. */
#pragma once
#include <limits.h>
#include <netdb.h>
#include <stdbool.h>
#include <sys/socket.h>

#include "base/error.h"

#define FL_DEFAULT_SERVER "./fl.sock"
#define FL_HOST_SIZE 256
#define FL_PEER_SIZE 64 /* Holds a numeric HOST:PORT and its NUL. */

struct fl_address {
	char text[PATH_MAX]; /* As given. For a Unix socket, this is its path. */
	bool is_path;
	char host[FL_HOST_SIZE]; /* Without the brackets around an IPv6 address. */
	uint16_t port;
};

/* A malformed address is FL_EUSAGE. */
enum fl_code fl_address_parse(struct fl_address *address, const char *text,
			      struct fl_error *err) FL_MUST_USE;
/* Whether `text` is a host's name in ASCII, or an IP address without brackets or zone. */
bool fl_is_host(const char *text);
/* Change a HOST:PORT's port, in its text too. */
void fl_address_set_port(struct fl_address *address, uint16_t port);

/* The socket addresses of a HOST:PORT, for freeaddrinfo. An unknown name is FL_EUNREACHABLE.
 * Unless `may_leave_host`, a name with any address beyond loopback is FL_EDENIED. */
enum fl_code fl_address_resolve(const struct fl_address *address, bool may_leave_host,
				struct addrinfo **found, struct fl_error *err) FL_MUST_USE;
/* Whether only this host can reach the address: it is a Unix socket, or loopback. */
bool fl_is_this_host(const struct sockaddr *address);
/* Who is at the other end of a socket: HOST:PORT, or "pid N". Returns `text`. */
char *fl_print_peer(char text[FL_PEER_SIZE], int fd);
