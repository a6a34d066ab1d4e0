/* The state that the parts of the server share, the interface of a service, and the log. Only the
 * loop's thread may use them.
 *
 * A service, such as the mailboxes, is a row of the table in serve/serve.c. A request goes to the
 * service that lists its kind. */
#pragma once
#include <sys/queue.h>

#include "net/tls.h"
#include "record/record.h"
#include "serve/core/options.h"
#include "serve/core/spool.h"
#include "serve/core/workers.h"

struct fl_connection;
struct fl_forget_request;

struct fl_server {
	const struct fl_serve_options *options;
	struct event_base *loop;
	struct fl_workers *workers;
	struct fl_spool spool;
	struct fl_tls *tls; /* NULL without a kit. */
	struct fl_groups *groups; /* Set by the groups' service, for its front ends. */
	struct fl_open_service *services; /* In the order of the table. */
	size_t service_count;
	TAILQ_HEAD(, fl_connection) connections; /* The oldest first. */
	STAILQ_HEAD(, fl_acceptor) acceptors;
	size_t held; /* Bytes of unfinished lines and payloads, over all connections. */
	size_t replays; /* How many stored results are being replayed. */
	void *accounts; /* A tree of tsearch, for quota.h. */
	double seen_at, paused; /* For fl_server_clock. */
	struct fl_buffer log_line;
};

/* A call other than `open` may be NULL, but `request` only if there are no kinds. */
struct fl_service {
	const char *const *kinds; /* The kind= values of its requests, then NULL. */
	/* Runs before the loop, so it may read the spool. Leaving *self NULL turns it off. */
	enum fl_code (*open)(struct fl_server *server, void **self, struct fl_error *err);
	/* Answer, or attach a handler. A failure is sent, logged and ends the connection. */
	enum fl_code (*request)(void *self, struct fl_connection *connection,
				const struct fl_record *line, struct fl_error *err);
	/* Append records for fl-status. */
	void (*status)(void *self, struct fl_buffer *lines);
	/* Start to forget the "group", "run" or "site" of that name, and answer `request` once it
	 * has left the disk. FL_NO, with no message, if the service has no such thing; FL_ELATER if
	 * it is in use. */
	enum fl_code (*forget)(void *self, const char *kind, const char *name,
			       struct fl_forget_request *request, struct fl_error *err);
	/* Forget whatever has been unused since `before`, in Unix time. */
	void (*expire)(void *self, double before);
	/* Free a descriptor by closing an idle connection of its own, if it has any. */
	bool (*shed)(void *self);
	/* The loop has ended and the connections are closed, but workers still take jobs. */
	void (*stop)(void *self);
	/* All jobs have ended. `stop` and `close` follow only an `open` that succeeded. */
	void (*close)(void *self);
};

struct fl_open_service {
	const struct fl_service *calls;
	void *self;
};

/* fl_monotonic, less the time for which the server was stopped or its machine paused. Peers'
 * silence is measured by this, since they could not be heard meanwhile. Call it at least every
 * second. */
double fl_server_clock(struct fl_server *server);

/* A line of the log: begin it, add fields with fl_put, and end it. Only one is open at a time. */
struct fl_buffer *fl_server_log_begin(struct fl_server *server, const char *event);
void fl_server_log_end(struct fl_server *server);
/* Log an event that has one field. */
void fl_server_log(struct fl_server *server, const char *event, const char *key, const char *value);
/* Log that the caller on socket `fd` was refused. `identity` is NULL without TLS. */
void fl_server_log_refusal(struct fl_server *server, int fd, const struct fl_identity *identity,
			   const struct fl_error *why);
