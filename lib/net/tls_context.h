/* One end's keys as an OpenSSL context, loaded from a kit or from three PEM files, and loaded again
 * when those change. Only tls.c uses it. */
#pragma once
#include <openssl/ssl.h>
#include <sys/stat.h>

#include "keys/kit.h"

struct fl_watched_file {
	char *path;
	struct stat seen; /* At the last check for changes. */
};

/* Set the first three fields, zero the rest, and call one of the two load functions. */
struct fl_tls_context {
	bool server, http2;
	const struct fl_observer *observer;

	SSL_CTX *ssl; /* Replaced at each reload. A session keeps the one that it began with. */
	struct fl_watched_file kit_file, key, chain, trust; /* Either the first, or the others. */
	struct fl_kit kit; /* Zeroed if PEM files are used. */
	struct stat revocations_seen;
	unsigned generation; /* Rises whenever the kit or its revocations are loaded. */
	time_t next_reminder; /* When to warn again that the kit expires soon. */
};

enum fl_code fl_tls_context_load_kit(struct fl_tls_context *context, const char *path,
				     struct fl_error *err) FL_MUST_USE;
enum fl_code fl_tls_context_load_pem(struct fl_tls_context *context, const char *key,
				     const char *chain, const char *trust,
				     struct fl_error *err) FL_MUST_USE;
/* Reload the files that have changed. If that fails, warn and keep the keys that are in use. */
void fl_tls_context_refresh(struct fl_tls_context *context);
void fl_tls_context_free(struct fl_tls_context *context);
