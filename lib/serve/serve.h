/* The whole server, as fl-serve(1) runs it. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "serve/grpc.h"

#define FL_LISTEN_MAX 16
#define FL_DEFAULT_RETAIN 8
#define FL_DEFAULT_SILENCE 90.0

struct fl_serve_options {
	const char *listen[FL_LISTEN_MAX];
	size_t listen_count;
	const char *kit; /* Each of these strings may be NULL. */
	bool insecure;
	const char *ready_file;
	const char *spool;
	bool no_sync;
	uint64_t retain;
	struct fl_grpc_options grpc;
	const char *state; /* Where sites are registered, or NULL. */
	double silence; /* After which a site is offline. */
	char **command; /* Serve for as long as it runs. */
	void (*log)(const char *line); /* A record with its newline. May be NULL. */
	const struct fl_observer *observer;
};

/* Serve until SIGTERM, SIGINT or SIGHUP, or until the command ends: *status is then its exit
 * status. It takes over those signals and SIGCHLD. */
enum fl_code fl_serve(const struct fl_serve_options *options, int *status,
		      struct fl_error *err) FL_MUST_USE;
