/* What the parts of the server share. All of it belongs to the loop's thread.
 *
 * A service, such as the collectives, is a row of the table in services.c. A connection's first
 * line goes to the service that lists its kind. */
#pragma once
#include <sys/queue.h>

#include "net/socket.h"
#include "net/tls.h"
#include "record/record.h"
#include "serve/core/spool.h"
#include "serve/core/workers.h"
#include "serve/serve.h"

struct fl_connection;
struct fl_acceptor;

struct fl_server {
	const struct fl_serve_options *options;
	struct event_base *loop;
	struct fl_workers *workers;
	struct fl_spool spool;
	struct fl_tls *tls; /* NULL without a kit. */
	struct fl_groups *groups;
	struct fl_mailboxes *mailboxes;
	void **services; /* Each one's own state, in the order of the table. */
	size_t service_count; /* Of those that are open. */
	TAILQ_HEAD(, fl_connection) connections; /* The oldest first. */
	STAILQ_HEAD(, fl_acceptor) acceptors;
	size_t held; /* Bytes of unfinished lines and payloads, over all connections. */
	size_t replays; /* Of stored results, under way. */
	struct fl_buffer log_line;
};

/* Any of the calls may be NULL. */
struct fl_service {
	const char *const *kinds; /* Then NULL. */
	/* Before the loop runs, so it may read the spool. */
	enum fl_code (*open)(struct fl_server *server, void **self, struct fl_error *err);
	/* Answer at once, or attach a handler. A failure is sent, logged, and is the end. */
	enum fl_code (*request)(void *self, struct fl_connection *connection,
				const struct fl_record *line, struct fl_error *err);
	/* Append records for fl-status. */
	void (*status)(void *self, struct fl_buffer *lines);
	/* Free a descriptor by closing an idle connection of its own, if it has any. */
	bool (*shed)(void *self);
	/* The loop has ended, and connections are closed. Jobs are still done. */
	void (*stop)(void *self);
	/* No job is left. Both follow only an `open` that succeeded. */
	void (*close)(void *self);
};

enum fl_code fl_services_open(struct fl_server *server, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_services_request(struct fl_server *server, struct fl_connection *connection,
				 const struct fl_record *line, struct fl_error *err) FL_MUST_USE;
bool fl_services_shed(struct fl_server *server);
void fl_services_close(struct fl_server *server);

/* Listen on `address`, and hand each new socket to `accepted`. The ready file lists addresses in
 * the order of these calls. Unless `has_tls` or --insecure, only this host's are allowed. */
typedef void fl_accepted(void *context, int fd, const struct fl_address *address);
enum fl_code fl_acceptor_open(struct fl_server *server, const char *address, bool has_tls,
			      fl_accepted *accepted, void *context,
			      struct fl_error *err) FL_MUST_USE;
/* Append each door's address and a newline. */
void fl_acceptors_list(const struct fl_server *server, struct fl_buffer *lines);
void fl_acceptors_close(struct fl_server *server);

/* A line of the log: begin it, add fields with fl_put, and end it. Only one is open at a time. */
struct fl_buffer *fl_server_log_begin(struct fl_server *server, const char *event);
void fl_server_log_end(struct fl_server *server);
/* A whole line on a file that could not be read or written. */
void fl_server_log_failure(struct fl_server *server, const struct fl_error *why);
/* A whole line on the caller at that socket. `identity` is NULL without TLS. */
void fl_server_log_refusal(struct fl_server *server, int fd, const struct fl_identity *identity,
			   const struct fl_error *why);
