/* What tls.c and tls_pem.c, which load the keys, share with tls_session.c, which uses them. */
#pragma once
#include <openssl/ssl.h>
#include <sys/stat.h>

#include "keys/kit.h"
#include "net/tls.h"

/* A file that is taken up again when it changes. */
struct fl_watched {
	char *path;
	struct stat seen;
};

struct fl_tls {
	SSL_CTX *context; /* Replaced with the keys. A session keeps the one that it began with. */
	BIO_METHOD *socket_method;
	bool server, http2;
	const struct fl_observer *observer;
	unsigned records_per_key, session_count;

	struct fl_watched kit_file, key, chain, trust; /* The first, or else the others. */
	struct fl_kit kit; /* Zeroed with PEM files. */
	struct stat list_seen;
	unsigned edition; /* Rises whenever a kit or its revocations are taken up. */
	time_t next_reminder;
};

/* How a session reads and writes its socket. NULL if OpenSSL fails. */
BIO_METHOD *fl_tls_socket_method(void);
/* With no keys yet. NULL if OpenSSL fails. */
SSL_CTX *fl_tls_new_context(const struct fl_tls *tls);
/* Replace the context by one from the three PEM files. On failure it stays. */
enum fl_code fl_tls_take_pem_files(struct fl_tls *tls, struct fl_error *err) FL_MUST_USE;
