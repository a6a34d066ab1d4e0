#include "serve/forget.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "net/wire.h"
#include "serve/collective/groups.h"
#include "serve/mailbox/expiry.h"

/* The first look is this long after the start, so that callers can return after a long stop. */
#define LOOK_INTERVAL 3600.0

const char *const fl_forget_kinds[] = { "group", "run", "site", NULL };

/* In the same order. FL_NO if there is no such thing. After FL_OK, the asker is answered later. */
static enum fl_code (*const forgetters[])(struct fl_server *server, const char *name,
					  struct fl_forget_request *asker, struct fl_error *err) = {
	fl_groups_forget,
	fl_mailboxes_forget_run,
	fl_mailboxes_forget_site,
};

struct fl_forget_request {
	struct fl_connection *connection; /* NULL once it has gone. */
};

void fl_server_log_forgotten(struct fl_server *server, const char *kind, const char *name)
{
	fl_put(fl_server_log_begin(server, "forgot"), kind, name);
	fl_server_log_end(server);
}

void fl_forget_answer(struct fl_forget_request *asker, const struct fl_error *failure)
{
	if (asker && asker->connection) {
		if (failure)
			fl_connection_end(asker->connection, failure);
		else
			fl_buffer_add_text(fl_connection_lines(asker->connection), "kind=forgot\n");
		fl_connection_detach(asker->connection);
	}
	free(asker);
}

static void on_closed(void *asker, const struct fl_error *why)
{
	((struct fl_forget_request *)asker)->connection = NULL;
}

static enum fl_code find_kind(const struct fl_record *line, size_t *kind, struct fl_error *err)
{
	size_t count = 0;

	for (size_t i = 0; i < FL_COUNT(forgetters); i++)
		if (fl_record_get(line, fl_forget_kinds[i])) {
			*kind = i;
			count++;
		}
	return count == 1 ? FL_OK :
			    fl_fail(err, FL_EDATA, "one of group=, run= and site= is needed");
}

struct expiry {
	struct fl_server *server;
	struct event *timer;
};

static enum fl_code request(void *self, struct fl_connection *connection,
			    const struct fl_record *line, struct fl_error *err)
{
	static const struct fl_handler handler = { .closed = on_closed };
	size_t kind = 0;

	FL_TRY(fl_connection_check_admin(connection, "forgetting", err));
	FL_TRY(find_kind(line, &kind, err));

	const char *name = fl_record_get(line, fl_forget_kinds[kind]);
	struct fl_forget_request *asker = fl_alloc(1, sizeof(*asker));
	const enum fl_code code =
		forgetters[kind](((struct expiry *)self)->server, name, asker, err);

	if (code != FL_OK) {
		free(asker);
		if (code == FL_NO)
			fl_error_set(err, code, "the server knows none of that name");
		return fl_fail_at(err, "%s %.255s", fl_forget_kinds[kind], name);
	}
	asker->connection = connection;
	fl_connection_attach(connection, &handler, asker);
	fl_connection_hold(connection);
	return FL_OK;
}

static void look(int fd, short what, void *context)
{
	struct fl_server *server = context;
	const double before = fl_wall_clock() - server->options->expire;

	fl_groups_expire(server->groups, before);
	fl_mailboxes_expire(server->mailboxes, before);
}

static enum fl_code open_expiry(struct fl_server *server, void **self, struct fl_error *err)
{
	struct expiry *expiry = *self = fl_alloc(1, sizeof(*expiry));

	*expiry =
		(struct expiry){ server, fl_event_new(server->loop, -1, EV_PERSIST, look, server) };
	fl_event_after(expiry->timer, FL_MIN(server->options->expire, LOOK_INTERVAL));
	return FL_OK;
}

static void close_expiry(void *self)
{
	fl_event_free(((struct expiry *)self)->timer);
	free(self);
}

const struct fl_service fl_forget_service = { .kinds = (const char *const[]){ "forget", NULL },
					      .open = open_expiry,
					      .request = request,
					      .close = close_expiry };
