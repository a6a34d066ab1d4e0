/* What tls.c, which loads the keys, shares with tls_session.c, which uses them. */
#pragma once
#include <openssl/ssl.h>
#include <sys/stat.h>

#include "net/kit.h"
#include "net/tls.h"

struct fl_tls {
	SSL_CTX *context; /* Replaced with the kit. A session keeps the one that it began with. */
	BIO_METHOD *socket_method;
	bool server, http2;
	const struct fl_observer *observer;
	char *name; /* The kit's path, or the chain's. */

	struct fl_kit kit; /* Zeroed with PEM files. */
	struct stat kit_seen, list_seen;
	unsigned edition; /* Rises whenever either file is taken up. */
	time_t next_reminder;
};

/* How a session reads and writes its socket. NULL if OpenSSL fails. */
BIO_METHOD *fl_tls_socket_method(void);
