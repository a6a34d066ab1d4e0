/* The whole server, as fl-serve(1) runs it. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "net/dial.h"
#include "serve/grpc/grpc.h"

#define FL_LISTEN_MAX 16
#define FL_DEFAULT_RETAIN 8
#define FL_DEFAULT_SILENCE 90.0
#define FL_DEFAULT_EXPIRE (30 * 86400.0)
#define FL_DEFAULT_QUOTA ((uint64_t)100 << 30)

struct fl_serve_options {
	const char *listen[FL_LISTEN_MAX];
	size_t listen_count;
	const char *kit; /* Each of these strings may be NULL. */
	bool insecure;
	const char *ready_file;
	const char *spool;
	bool no_sync;
	uint64_t retain;
	double expire; /* After which what is unused is forgotten. */
	uint64_t quota; /* Bytes from one site, in one run. */
	struct fl_grpc_options grpc;
	const char *state; /* Where sites are registered, or NULL. */
	double silence; /* After which a site is offline. */
	char **command; /* Serve for as long as it runs. */
	/* A record with its newline; and "" every second, to go on with any backlog. May be NULL.
	 */
	void (*log)(const char *line);
	const struct fl_observer *observer;
};

/* Serve until SIGTERM, SIGINT or SIGHUP, or until the command ends: *status is then its exit
 * status. It takes over those signals and SIGCHLD. */
enum fl_code fl_serve(const struct fl_serve_options *options, int *status,
		      struct fl_error *err) FL_MUST_USE;

/* What a server can be asked to forget, then NULL. */
extern const char *const fl_forget_kinds[];
/* Ask one that is running. FL_NO if it knows no such thing, and FL_ELATER if that is in use. */
enum fl_code fl_serve_forget(const struct fl_endpoint *endpoint, const char *kind, const char *name,
			     struct fl_error *err) FL_MUST_USE;
