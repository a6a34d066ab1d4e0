#include "serve/core/acceptor.h"

#include <errno.h>
#include <stdlib.h>

#include "base/memory.h"
#include "serve/core/connections.h"
#include "serve/core/services.h"

#define ACCEPTS_PER_TURN 64
#define PAUSE_WITHOUT_DESCRIPTORS 0.1

struct fl_acceptor {
	struct fl_server *server;
	struct fl_listener listener;
	struct event *events[FL_LISTENER_FDS], *reopen;
	fl_accepted *accepted;
	void *context;
	STAILQ_ENTRY(fl_acceptor) all;
};

static void watch(int unused, short what, void *context)
{
	struct fl_acceptor *acceptor = context;

	for (size_t i = 0; i < acceptor->listener.count; i++)
		event_add(acceptor->events[i], NULL);
}

/* With no descriptor free, the caller stays in the backlog and would wake the loop endlessly. */
static void pause_accepting(struct fl_acceptor *acceptor)
{
	for (size_t i = 0; i < acceptor->listener.count; i++)
		event_del(acceptor->events[i]);
	fl_event_after(acceptor->reopen, PAUSE_WITHOUT_DESCRIPTORS);
}

static void accept_some(int listening_fd, short what, void *context)
{
	struct fl_acceptor *acceptor = context;

	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		const int fd = fl_accept(&acceptor->listener, listening_fd);

		if (fd >= 0) {
			acceptor->accepted(acceptor->context, fd, &acceptor->listener.address);
		} else if (errno == EAGAIN) {
			return;
		} else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM ||
			   errno == ENOBUFS) {
			if (!fl_connections_shed(acceptor->server) &&
			    !fl_services_shed(acceptor->server)) {
				pause_accepting(acceptor);
				return;
			}
		}
	}
}

enum fl_code fl_acceptor_open(struct fl_server *server, const char *address, bool has_tls,
			      fl_accepted *accepted, void *context, struct fl_error *err)
{
	struct fl_address parsed;
	struct fl_listener listener;

	FL_TRY(fl_address_parse(&parsed, address, err));
	FL_TRY(fl_listen(&listener, &parsed, has_tls || server->options->insecure, err));

	struct fl_acceptor *acceptor = fl_alloc(1, sizeof(*acceptor));

	*acceptor = (struct fl_acceptor){
		.server = server, .listener = listener, .accepted = accepted, .context = context
	};
	acceptor->reopen = fl_event_new(server->loop, -1, 0, watch, acceptor);
	for (size_t i = 0; i < listener.count; i++)
		acceptor->events[i] = fl_event_new(server->loop, listener.fds[i],
						   EV_READ | EV_PERSIST, accept_some, acceptor);
	watch(-1, 0, acceptor);
	STAILQ_INSERT_TAIL(&server->acceptors, acceptor, all);
	fl_server_log(server, "listening", "address", listener.address.text);
	return FL_OK;
}

void fl_acceptors_list(const struct fl_server *server, struct fl_buffer *lines)
{
	for (const struct fl_acceptor *acceptor = STAILQ_FIRST(&server->acceptors); acceptor;
	     acceptor = STAILQ_NEXT(acceptor, all))
		fl_buffer_printf(lines, "%s\n", acceptor->listener.address.text);
}

void fl_acceptors_close(struct fl_server *server)
{
	struct fl_acceptor *acceptor;

	while ((acceptor = STAILQ_FIRST(&server->acceptors))) {
		STAILQ_REMOVE_HEAD(&server->acceptors, all);
		for (size_t i = 0; i < acceptor->listener.count; i++)
			fl_event_free(acceptor->events[i]);
		fl_event_free(acceptor->reopen);
		fl_listener_close(&acceptor->listener);
		free(acceptor);
	}
}
