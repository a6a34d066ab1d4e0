#include "serve/core/forget.h"

#include <stdlib.h>

#include "base/memory.h"
#include "serve/core/connection.h"

const char *const fl_forget_kinds[] = { "group", "run", "site", NULL };

struct fl_forget_request {
	struct fl_connection *connection; /* NULL once it has closed. */
};

void fl_forget_answer(struct fl_forget_request *request, const struct fl_error *failure)
{
	struct fl_connection *connection = request->connection;

	free(request);
	if (!connection)
		return;
	if (failure)
		fl_connection_end(connection, failure);
	else
		fl_buffer_add_text(fl_connection_lines(connection), "kind=forgot\n");
	fl_connection_detach(connection);
}

static void on_closed(void *request)
{
	((struct fl_forget_request *)request)->connection = NULL;
}

/* NULL unless the line has exactly one of the kinds as a key. */
static const char *find_kind(const struct fl_record *line)
{
	const char *found = NULL;

	for (const char *const *kind = fl_forget_kinds; *kind; kind++) {
		if (!fl_record_get(line, *kind))
			continue;
		if (found)
			return NULL;
		found = *kind;
	}
	return found;
}

enum fl_code fl_forget_begin(struct fl_server *server, struct fl_connection *connection,
			     const struct fl_record *line, struct fl_error *err)
{
	static const struct fl_handler handler = { .closed = on_closed };
	const char *kind = find_kind(line);

	FL_TRY(fl_connection_check_admin(connection, "forgetting", err));
	if (!kind)
		return fl_fail(err, FL_EDATA, "one of group=, run= and site= is needed");

	const char *name = fl_record_get(line, kind);

	if (fl_text_is(kind, "group"))
		FL_TRY(fl_identity_check_group(fl_connection_identity(connection), name, err));

	struct fl_forget_request *request = fl_alloc(1, sizeof(*request));
	enum fl_code code = FL_NO;

	for (size_t i = 0; code == FL_NO && i < server->service_count; i++)
		if (server->services[i].calls->forget)
			code = server->services[i].calls->forget(server->services[i].self, kind,
								 name, request, err);
	if (code != FL_OK) {
		free(request);
		if (code == FL_NO)
			fl_error_set(err, code, "the server knows none of that name");
		return fl_fail_at(err, "%s %.255s", kind, name);
	}
	request->connection = connection;
	fl_connection_attach(connection, &handler, request);
	fl_connection_hold(connection);
	return FL_OK;
}
