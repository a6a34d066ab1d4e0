/* A server's options, as fl-serve(1) describes them. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define FL_LISTEN_MAX 16
#define FL_DEFAULT_RETAIN 8
#define FL_DEFAULT_SILENCE 90.0
#define FL_DEFAULT_EXPIRE (30 * 86400.0)
#define FL_DEFAULT_QUOTA ((uint64_t)100 << 30)
#define FL_GRPC_DEFAULT_MEMORY ((uint64_t)512 << 20)

struct fl_grpc_options {
	const char *address; /* NULL: no gRPC. */
	uint32_t size;
	double timeout;
	uint64_t memory; /* Bytes for requests. What does not fit goes to scratch files. */
	const char *key, *chain, *trust; /* PEM files in place of the server's kit, or NULL. */
};

struct fl_serve_options {
	const char *listen[FL_LISTEN_MAX];
	size_t listen_count;
	const char *kit; /* Each of these strings may be NULL. */
	bool insecure;
	const char *ready_file;
	const char *spool;
	bool no_sync;
	uint64_t retain;
	double expire; /* Seconds after which an unused group, run or site is forgotten. */
	uint64_t quota; /* Bytes from one site, in one run. */
	bool has_quota; /* It was given, so it also bounds each caller's collectives. */
	struct fl_grpc_options grpc;
	const char *state; /* Where sites are registered, or NULL. */
	double silence; /* Seconds of silence after which a site is offline. */
	char **command; /* Serve for as long as it runs. */
	/* If not NULL, gets each log line, and "" every second to flush any backlog. */
	void (*log)(const char *line);
	const struct fl_observer *observer;
};
