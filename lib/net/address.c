#include "net/address.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

#include "base/number.h"

static bool parse_host(struct fl_address *address, const char *text, size_t length)
{
	const bool has_brackets = length >= 2 && text[0] == '[' && text[length - 1] == ']';

	if (has_brackets) {
		text++;
		length -= 2;
	}
	if (length == 0 || length >= sizeof(address->host))
		return false;
	memcpy(address->host, text, length);
	return !strpbrk(address->host, has_brackets ? "[] " : "[] :");
}

enum fl_code fl_address_parse(struct fl_address *address, const char *text, struct fl_error *err)
{
	const char *colon = strrchr(text, ':');
	uint64_t port;

	*address = (struct fl_address){ .is_path = strchr(text, '/') != NULL };
	if (strstr(text, "://") && strchr(text, '@')) /* It may hold a password. */
		return fl_fail(err, FL_EUSAGE,
			       "a URL with a user is not an address; a proxy goes in --proxy");
	if (strlen(text) >= sizeof(address->text))
		return fl_fail(err, FL_EUSAGE, "%.60s...: the address is too long", text);
	if (strstr(text, "://"))
		return fl_fail(err, FL_EUSAGE, "%s: this scheme is not known here", text);
	memcpy(address->text, text, strlen(text));
	if (address->is_path)
		return FL_OK;
	if (!colon || !parse_host(address, text, (size_t)(colon - text)))
		return fl_fail(err, FL_EUSAGE,
			       "\"%s\" is not an address: give HOST:PORT, [IPV6]:PORT, or a path "
			       "with a slash such as " FL_DEFAULT_SERVER,
			       text);
	if (!fl_parse_u64(colon + 1, &port) || port > UINT16_MAX)
		return fl_fail(err, FL_EUSAGE, "%s: the port is not a number from 0 to 65535",
			       text);
	address->port = (uint16_t)port;
	return FL_OK;
}

bool fl_is_host(const char *text)
{
	const size_t length =
		strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_");
	struct in6_addr ipv6;

	return (length > 0 && length < FL_HOST_SIZE && !text[length] && text[0] != '.') ||
	       inet_pton(AF_INET6, text, &ipv6) == 1;
}

static void print_host_port(char *text, size_t size, const char *host, const char *port)
{
	const bool is_ipv6 = strchr(host, ':') != NULL;

	snprintf(text, size, "%s%s%s:%s", is_ipv6 ? "[" : "", host, is_ipv6 ? "]" : "", port);
}

void fl_address_set_port(struct fl_address *address, uint16_t port)
{
	char digits[FL_NUMBER_SIZE];

	address->port = port;
	print_host_port(address->text, sizeof(address->text), address->host,
			fl_print_u64(digits, port));
}

bool fl_is_this_host(const struct sockaddr *address)
{
	if (address->sa_family == AF_INET) {
		const struct sockaddr_in *ipv4 = (const struct sockaddr_in *)address;

		return ntohl(ipv4->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
	}
	if (address->sa_family == AF_INET6) {
		const struct in6_addr *ipv6 = &((const struct sockaddr_in6 *)address)->sin6_addr;

		return IN6_IS_ADDR_LOOPBACK(ipv6) ||
		       (IN6_IS_ADDR_V4MAPPED(ipv6) && ipv6->s6_addr[12] == IN_LOOPBACKNET);
	}
	return address->sa_family == AF_UNIX;
}

enum fl_code fl_address_resolve(const struct fl_address *address, bool may_leave_host,
				struct addrinfo **found, struct fl_error *err)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	char port[FL_NUMBER_SIZE];
	const int status =
		getaddrinfo(address->host, fl_print_u64(port, address->port), &hints, found);

	if (status != 0)
		return fl_fail(err, FL_EUNREACHABLE, "%s: %s", address->text, gai_strerror(status));
	for (const struct addrinfo *at = *found; at && !may_leave_host; at = at->ai_next) {
		if (!fl_is_this_host(at->ai_addr)) {
			freeaddrinfo(*found);
			return fl_fail(err, FL_EDENIED,
				       "%s: reaches beyond this host, which needs --kit, or "
				       "--insecure on a network that you trust",
				       address->text);
		}
	}
	return FL_OK;
}

char *fl_print_peer(char text[FL_PEER_SIZE], int fd)
{
	struct sockaddr_storage peer = { 0 };
	struct ucred process;
	socklen_t peer_size = sizeof(peer), process_size = sizeof(process);
	char host[INET6_ADDRSTRLEN], port[8];

	snprintf(text, FL_PEER_SIZE, "unknown");
	if (getpeername(fd, (struct sockaddr *)&peer, &peer_size) != 0)
		return text;
	if (peer.ss_family == AF_UNIX) {
		if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &process, &process_size) == 0)
			snprintf(text, FL_PEER_SIZE, "pid %d", (int)process.pid);
	} else if (getnameinfo((struct sockaddr *)&peer, peer_size, host, sizeof(host), port,
			       sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV) == 0) {
		print_host_port(text, FL_PEER_SIZE, host, port);
	}
	return text;
}
